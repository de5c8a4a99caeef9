package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"agentbox/launcher/agents"
	"agentbox/launcher/agents/login"
	"agentbox/launcher/console"
	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// LoginOptions is what the caller asked of `agentbox login`.
type LoginOptions struct {
	Agent string
	// Flags choose the box for the agent's login command.
	Flags profiles.Flags
	// Key stores an API key from the input, as Variable if that is set.
	Key      bool
	Variable string
	Forget   bool
	// ByCode signs in with no browser on this machine.
	ByCode  bool
	Console console.Console
}

// signIn is the run of an agent's own login command.
type signIn struct {
	profile *profiles.Resolved
	outcome error
}

// load gives the run's profile.
func (r *run) load(dirs profiles.Dirs) (*profiles.Resolved, error) {
	if r.signIn != nil {
		return r.signIn.profile, nil
	}
	return profiles.Load(dirs, ".", r.Flags)
}

// Login gives agentbox a login of its own for an agent. No project has a part in it.
func Login(ctx context.Context, options LoginOptions) error {
	dirs, err := plan.UserDirs()
	if err != nil {
		return err
	}
	empty, err := os.MkdirTemp("", "agentbox-login-")
	if err != nil {
		return err
	}
	empty = fspath.Resolve(empty)
	defer func() { _ = errors.Join(disk.RemoveTree(empty), disk.RemoveTree(dirs.Project(empty))) }()
	profile, err := profiles.Load(dirs, empty, options.Flags)
	if err != nil {
		return err
	}
	adapter, err := agents.Named(&profile.Profile, options.Agent)
	if err != nil {
		return err
	}
	outcome := "has a login of its own for"
	switch way := adapter.WayToSignIn(options.ByCode); {
	case options.Forget:
		outcome, err = "has no login for", adapter.Logins(dirs).Forget()
	case options.Key || options.Variable != "" || way == nil:
		err = storeKey(adapter, dirs, options)
	default:
		err = runSignIn(ctx, profile, way, options.Console)
	}
	if err == nil {
		fmt.Fprintf(options.Console.Err, "agentbox now %s %s\n", outcome, adapter.Name)
	}
	return err
}

// runSignIn is the one box that holds real tokens, so it gets none of what the caller's profile adds to a box.
func runSignIn(ctx context.Context, profile *profiles.Resolved, way *agents.SignIn, terminal console.Console) error {
	if !terminal.Interactive() {
		return message.WithFix(errors.New("signing in needs a terminal"), "run it on one, or pipe an API key to `agentbox login %s --key`", way.Command[0])
	}
	if err := showNotice(terminal, way.Notice); err != nil {
		return err
	}
	own := profile.Profile
	profile.Profile = profiles.Profile{
		Name: "login", Engine: own.Engine, Runtime: own.Runtime, Image: own.Image, Agents: own.Agents,
		Network: profiles.Network{Deny: own.Network.Deny, PrivateRanges: own.Network.PrivateRanges},
	}
	if own.Engine == plan.EngineHost || own.Image == plan.ImageDevcontainer {
		profile.Engine, profile.Image = plan.EngineAuto, ""
	}
	for _, name := range way.Hosts {
		host := profiles.HostPattern{Name: profiles.HostName(name), Port: 443}
		if profile.Managed.CheckHost(host) == nil {
			profile.Network.Allow = append(profile.Network.Allow, profiles.Route{Host: host})
		}
	}
	if port := way.Callback; port != 0 {
		profile.Network.Publish = []profiles.PublishedPort{{Host: port, Box: port}}
		fmt.Fprintf(terminal.Err, "agentbox: your browser will come back to port %d; if it is on another machine, add --by-code\n", port)
	}
	attempt := &signIn{profile: profile}
	_, err := Run(ctx, Options{Command: way.Command, Quiet: true, Console: terminal, signIn: attempt})
	if errors.Is(err, syscall.EADDRINUSE) {
		return message.WithFix(fmt.Errorf("port %d is in use", way.Callback), "stop what is using it, or add --by-code")
	}
	return cmp.Or(err, attempt.outcome)
}

// showNotice prints notice. If the agent is about to clear the screen, it waits for Enter or for noticeTimeout.
func showNotice(terminal console.Console, notice agents.Notice) error {
	const noticeTimeout = 20 * time.Second
	for _, line := range notice.Lines {
		fmt.Fprintln(terminal.Err, "agentbox:", line)
	}
	if !notice.Pause {
		return nil
	}
	// In raw mode Ctrl-C is a key, so Login's deferred cleanup runs.
	fd := int(terminal.In.Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(fd, cooked) }()
	fmt.Fprintf(terminal.Err, "agentbox: signing in after %s; press Enter to start now, or Ctrl-C to cancel\r\n", noticeTimeout)
	typed := make([]byte, 1)
	for deadline := time.Now().Add(noticeTimeout); ; {
		var input unix.FdSet // select, because poll does not support terminals on macOS
		input.Set(fd)
		timeout := unix.NsecToTimeval(max(time.Until(deadline), 0).Nanoseconds())
		readyCount, err := unix.Select(fd+1, &input, nil, nil, &timeout)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || readyCount == 0 {
			return err
		}
		const ctrlC = 3
		if _, err := terminal.In.Read(typed); err != nil || typed[0] == '\r' || typed[0] == '\n' {
			return err
		} else if typed[0] == ctrlC {
			return errors.New("the sign-in was cancelled")
		}
	}
}

func storeKey(adapter *agents.Adapter, dirs profiles.Dirs, options LoginOptions) error {
	variable, err := adapter.KeyVariable(options.Variable)
	if err != nil {
		return err
	}
	const maxKeyBytes = 16 << 10
	var typed []byte
	if term.IsTerminal(int(options.Console.In.Fd())) {
		typed, err = askSecret(options.Console, "Paste the value of "+variable+" (it is not shown): ")
	} else {
		typed, err = io.ReadAll(io.LimitReader(options.Console.In, maxKeyBytes+1))
	}
	if err != nil {
		return err
	}
	key := strings.TrimSpace(strings.TrimPrefix(string(typed), "\ufeff"))
	if key == "" || len(typed) > maxKeyBytes || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return message.WithFix(errors.New("the input is not one key"), "give the key alone, as in `printenv %s | agentbox login %s --key`", variable, adapter.Name)
	}
	return adapter.Logins(dirs).Save(login.Login{Variable: variable, Secret: key})
}

// askSecret reads in raw mode, where Ctrl-C is a key, so that the terminal is always put back.
func askSecret(terminal console.Console, prompt string) ([]byte, error) {
	in := int(terminal.In.Fd())
	cooked, err := term.MakeRaw(in)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(in, cooked) }()
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{terminal.In, terminal.Err}, "").ReadPassword(prompt)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return []byte(line), err
}
