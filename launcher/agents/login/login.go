// Package login keeps agentbox's own sign-in to each agent's vendor, where no
// box can see it. Parallel runs renew it under one lock, so a refresh token is
// presented once. The host agent's own login is never read.
package login

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

const formatVersion = 1

// Login is an API key, or a subscription's tokens.
type Login struct {
	Version int `json:"version"`
	// Variable says which of the agent's keys Secret is. It is empty for a subscription.
	Variable string `json:"variable,omitempty"`
	// Secret is the key or the access token.
	Secret string `json:"secret"`

	Refresh string    `json:"refresh,omitempty"`
	Issued  time.Time `json:"issued,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	Client  Client    `json:"client,omitzero"`
	Account
}

// Account is what a box may know of a subscription. It holds no secret.
type Account struct {
	ID   string `json:"account,omitempty"`
	Plan string `json:"plan,omitempty"`
	// RateLimitTier is Anthropic's, and FedRAMP is OpenAI's.
	RateLimitTier string `json:"rateLimitTier,omitempty"`
	FedRAMP       bool   `json:"fedramp,omitempty"`
}

// Store is the place of one agent's Login.
type Store struct {
	Dirs  profiles.Dirs
	Agent string
}

func (s Store) path(suffix string) string {
	return filepath.Join(s.Dirs.State, "logins", s.Agent+suffix)
}

func (s Store) again(cause error) error {
	return message.WithFix(cause, "run `agentbox login %s`", s.Agent)
}

// Load gives an error that matches os.ErrNotExist when there is no Login.
func (s Store) Load() (Login, error) {
	login, err := disk.ReadJSON[Login](s.path(".json"))
	if _, unread := errors.AsType[*fs.PathError](err); unread {
		return Login{}, s.again(fmt.Errorf("cannot read the login for %s: %w", s.Agent, err))
	}
	if err != nil || login.Version != formatVersion || login.Secret == "" {
		return Login{}, s.again(fmt.Errorf("the login in %q is damaged, or is from another version of agentbox", s.path(".json")))
	}
	return login, nil
}

// Save replaces the Login, also for runs under way.
func (s Store) Save(login Login) error {
	return s.locked(func() error { return s.write(login) })
}

// Forget removes the Login.
func (s Store) Forget() error {
	return s.locked(func() error { return os.RemoveAll(s.path(".json")) })
}

// Settle waits for a renewal under way. To exit during one would lose the only refresh token.
func (s Store) Settle() error { return s.locked(func() error { return nil }) }

func (l Login) isDue() bool {
	margin := min(5*time.Minute, l.Expires.Sub(l.Issued)/2)
	return l.Refresh != "" && time.Until(l.Expires) <= max(margin, 0)
}

func (s Store) locked(work func() error) error {
	return disk.Exclusively(filepath.Dir(s.path("")), work)
}

// write syncs, because after a renewal the old file is worthless.
func (s Store) write(login Login) error {
	login.Version = formatVersion
	file, err := os.OpenFile(s.path(".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(login), file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(file.Name(), s.path(".json")), disk.SyncDir(filepath.Dir(file.Name())))
}
