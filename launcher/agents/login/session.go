package login

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"agentbox/launcher/gateway"
	"agentbox/launcher/message"
)

const (
	// After a transient failure, the delay before the next attempt doubles from minBackoff to maxBackoff.
	minBackoff, maxBackoff = time.Second, time.Minute
	// maxRetryAfter caps the delay that a server can ask for.
	maxRetryAfter = 10 * time.Minute
	// forcedRenewalInterval keeps a box that provokes 401s from rotating the tokens at will.
	forcedRenewalInterval = time.Minute
)

// Session gives one run the access token of a subscription. It keeps failures
// in memory only, so a wrong answer from a server never damages the stored Login.
type Session struct {
	Store Store

	mu                sync.Mutex
	failure           renewalFailure
	lastForcedRenewal time.Time
}

// renewalFailure is the latest failure to renew refreshToken.
type renewalFailure struct {
	refreshToken string
	err          error
	backoff      time.Duration
	retryAt      time.Time
}

// GetToken returns the access token, renewed first if it is about to expire.
func (s *Session) GetToken(ctx context.Context) (string, error) {
	login, err := s.loadSubscription()
	if err != nil || !login.isDue() {
		return login.Secret, err
	}
	return s.updateLogin(func(login Login) (Login, error) {
		if !login.isDue() {
			return login, nil
		}
		renewed, err := s.renew(ctx, login)
		if err != nil && time.Now().Before(login.Expires) {
			return login, nil
		}
		return renewed, err
	})
}

// RenewToken replaces an access token that the vendor rejected. It returns the
// same token if a rejection caused a renewal less than forcedRenewalInterval ago.
func (s *Session) RenewToken(ctx context.Context, rejected string) (string, error) {
	return s.updateLogin(func(login Login) (Login, error) {
		if login.Secret != rejected || time.Since(s.lastForcedRenewal) < forcedRenewalInterval {
			return login, nil
		}
		renewed, err := s.renew(ctx, login)
		if err == nil {
			s.lastForcedRenewal = time.Now()
		}
		return renewed, err
	})
}

func (s *Session) loadSubscription() (Login, error) {
	login, err := s.Store.Load()
	if err == nil && login.Variable != "" {
		return Login{}, fmt.Errorf("the login for %s was replaced by an API key during this run", s.Store.Agent)
	}
	return login, err
}

// updateLogin reloads the Login under the lock, as another run may have renewed
// it, stores what update makes of it, and returns its access token.
func (s *Session) updateLogin(update func(Login) (Login, error)) (token string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.Store.locked(func() error {
		stored, err := s.loadSubscription()
		if err != nil {
			return err
		}
		updated, err := update(stored)
		if err == nil && updated != stored {
			err = s.Store.write(updated)
		}
		token = updated.Secret
		return err
	})
	return token, err
}

// renew presents the refresh token, unless the server has rejected it or the backoff has not elapsed.
func (s *Session) renew(ctx context.Context, login Login) (Login, error) {
	if s.failure.refreshToken != login.Refresh {
		s.failure = renewalFailure{refreshToken: login.Refresh}
	}
	if errors.Is(s.failure.err, gateway.ErrRevoked) || time.Now().Before(s.failure.retryAt) {
		return Login{}, s.failure.err
	}
	renewed, err := login.requestTokens(ctx)
	if err == nil {
		s.failure = renewalFailure{}
		return renewed, nil
	}
	cause := fmt.Errorf("cannot renew the login for %s: %w", s.Store.Agent, err)
	if errors.Is(err, gateway.ErrRevoked) {
		s.failure.err = s.Store.again(cause)
		return Login{}, s.failure.err
	}
	s.failure.err = message.WithFix(cause, "check the network and try again later; the stored login is unchanged")
	s.failure.backoff = min(max(2*s.failure.backoff, minBackoff), maxBackoff)
	delay := s.failure.backoff
	if response, ok := errors.AsType[*tokenError](err); ok {
		delay = max(delay, min(response.retryAfter, maxRetryAfter))
	}
	s.failure.retryAt = time.Now().Add(delay)
	return Login{}, s.failure.err
}
