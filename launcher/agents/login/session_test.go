package login

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"agentbox/launcher/gateway"
)

func TestOnlyTransientFailuresAreRetried(t *testing.T) {
	for _, c := range []struct {
		status    int
		body      string
		permanent bool
	}{
		{400, `{"error": "invalid_grant", "error_description": "echoed-token"}`, true},
		{400, `{"error": {"code": "refresh_token_reused"}}`, true},
		{400, `{"error": {"type": "invalid_grant"}}`, true},
		{401, `echoed-token`, true},
		{400, `{"error": "echoed-token"}`, false},
		{403, `<html>a firewall's page</html>`, false},
		{429, `{"error": "invalid_grant"}`, false},
		{503, `{"error": "invalid_grant"}`, false},
		{200, `{}`, false},
	} {
		t.Run(fmt.Sprint(c.status, c.body), func(t *testing.T) {
			var requestCount atomic.Int32
			session := &Session{Store: storeWith(t, -time.Minute, func(w http.ResponseWriter, _ *http.Request) {
				requestCount.Add(1)
				http.Error(w, c.body, c.status)
			})}
			_, err := session.GetToken(t.Context())
			if text := fmt.Sprint(err); err == nil || errors.Is(err, gateway.ErrRevoked) != c.permanent ||
				strings.Contains(text, "agentbox login claude") != c.permanent || strings.Contains(text, "echoed-token") {
				t.Errorf("got %v, expected permanent=%t", err, c.permanent)
			}
			session.failure.retryAt = time.Time{}
			_, _ = session.GetToken(t.Context())
			if retried := requestCount.Load() == 2; retried == c.permanent {
				t.Errorf("%d requests after the backoff", requestCount.Load())
			}
		})
	}
}

func TestBackoffDoublesAndHonoursRetryAfter(t *testing.T) {
	var requestCount atomic.Int32
	session := &Session{Store: storeWith(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
		if requestCount.Add(1) > 8 {
			w.Header().Set("Retry-After", "300")
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})}
	for i, seconds := range []int{1, 2, 4, 8, 16, 32, 60, 60, 300} {
		session.failure.retryAt = time.Time{}
		before := time.Now()
		if token, err := session.GetToken(t.Context()); token != "old" {
			t.Fatalf("a token that has not expired gave %q, %v", token, err)
		}
		if failedAt := session.failure.retryAt.Add(-time.Duration(seconds) * time.Second); failedAt.Before(before) || failedAt.After(time.Now()) {
			t.Errorf("the delay after failure %d is %s, expected %d s", i+1, session.failure.retryAt.Sub(before), seconds)
		}
	}
	_, _ = session.GetToken(t.Context())
	if requestCount.Load() != 9 {
		t.Errorf("%d requests, expected none during the backoff", requestCount.Load())
	}
}

func TestANewLoginEndsAPermanentFailure(t *testing.T) {
	session := &Session{Store: storeWith(t, -time.Minute, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("refresh_token") != "fresh" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"access_token": "new", "expires_in": 3600}`)
	})}
	if _, err := session.GetToken(t.Context()); !errors.Is(err, gateway.ErrRevoked) {
		t.Fatalf("got %v", err)
	}
	login, _ := session.Store.Load()
	login.Refresh = "fresh"
	if err := session.Store.Save(login); err != nil {
		t.Fatal(err)
	}
	if token, err := session.GetToken(t.Context()); token != "new" {
		t.Errorf("got %q, %v", token, err)
	}
}

func TestRejectionsCauseOneRenewal(t *testing.T) {
	var requestCount atomic.Int32
	session := &Session{Store: storeWith(t, time.Hour, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token": "new-%d", "expires_in": 3600}`, requestCount.Add(1))
	})}
	for _, run := range []*Session{session, session, {Store: session.Store}} {
		if token, err := run.RenewToken(t.Context(), "old"); token != "new-1" {
			t.Errorf("got %q, %v", token, err)
		}
	}
	if token, err := session.RenewToken(t.Context(), "new-1"); token != "new-1" {
		t.Errorf("a second rejection within forcedRenewalInterval gave %q, %v", token, err)
	}
	session.lastForcedRenewal = session.lastForcedRenewal.Add(-forcedRenewalInterval)
	if token, err := session.RenewToken(t.Context(), "new-1"); token != "new-2" {
		t.Errorf("a rejection after forcedRenewalInterval gave %q, %v", token, err)
	}
}

func TestALoginOfRelease010Opens(t *testing.T) {
	store := storeWith(t, time.Hour, http.NotFound)
	const stored = `{"version":1,"secret":"access","refresh":"refresh","issued":"2027-01-01T00:00:00Z","expires":"2100-01-01T00:00:00Z",` +
		`"client":{"tokenURL":"https://auth.test/token","id":"client","json":true},"account":"workspace","plan":"pro"}`
	if err := os.WriteFile(store.path(".json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	if login, err := store.Load(); err != nil || login.Secret != "access" || login.Account != (Account{ID: "workspace", Plan: "pro"}) {
		t.Errorf("got %+v, %v", login, err)
	}
}
