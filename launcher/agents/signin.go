package agents

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/agents/login"
	"agentbox/launcher/agents/setup"
	"agentbox/launcher/message"
)

// subscription is a sign-in through the browser. The agent's own login command
// makes it, in a box that holds nothing else, and agentbox keeps the result.
type subscription struct {
	key key
	// profile is where the agent looks the account up, if that is on another host.
	profile api
	// arguments start the login, which talks to hosts and leaves file in the home.
	arguments []string
	// inBrowser, if set, starts one that ends in a redirect to port on the caller's loopback.
	inBrowser []string
	port      uint16
	hosts     []string
	file      string
	read      func(l *Launch, file []byte) (login.Login, error)
	// placeholderSuffix, if set, gives the end of the placeholder for a login.
	placeholderSuffix func(login.Login) string
	notice            Notice
}

// Notice is what a user has to know before signing in.
type Notice struct {
	Lines []string
	// Pause is set if the agent's login clears the screen.
	Pause bool
}

// SignIn is an agent's own login command, and what it needs.
type SignIn struct {
	Command, Hosts []string
	// Callback is the loopback port to which the browser is sent back, or 0 if the user carries a code.
	Callback uint16
	Notice   Notice
}

// WayToSignIn is nil for an agent that takes keys only. byCode asks for a way that works with a browser on another machine.
func (a *Adapter) WayToSignIn(byCode bool) *SignIn {
	switch s := a.subscription; {
	case s == nil:
		return nil
	case byCode || s.inBrowser == nil:
		return &SignIn{Command: append(a.command(), s.arguments...), Hosts: s.hosts, Notice: s.notice}
	default:
		return &SignIn{append(a.command(), s.inBrowser...), s.hosts, s.port, s.notice}
	}
}

// KeepSignIn stores the login that the agent left in the home.
func (l *Launch) KeepSignIn() error {
	home, err := setup.OpenHome(l.plan.HomeSource())
	if err != nil {
		return err
	}
	defer home.Close()
	var made login.Login
	file, err := home.Read(l.subscription.file)
	if err == nil {
		made, err = l.subscription.read(l, file)
	}
	if err == nil && (made.Secret == "" || made.Refresh == "") {
		err = errors.New("it has no tokens")
	}
	if err != nil {
		return message.WithFix(fmt.Errorf("%s left no login in %s: %w", l.Name, l.subscription.file, err), "try again, or store an API key with --key")
	}
	made.Issued = time.Now()
	return l.Logins(l.Host.Dirs).Save(made)
}

// KeyVariable says which of the agent's keys a variable stands for. Empty picks the usual one.
func (a *Adapter) KeyVariable(variable string) (string, error) {
	var known []string
	for _, k := range a.keys {
		if variable == "" || slices.Contains(k.variables, variable) {
			return k.variables[0], nil
		}
		known = append(known, k.variables...)
	}
	if known == nil {
		return "", message.WithFix(fmt.Errorf("%s is a declared agent, so it has no login", a.Name), "give agents.%s.credential an env, a file or a command", a.Name)
	}
	return "", message.WithFix(fmt.Errorf("%s takes no such key", a.Name), "name one of %s", strings.Join(known, ", "))
}
