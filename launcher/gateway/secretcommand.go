package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

const (
	commandTimeout = time.Minute
	// commandReuse is how long a command's answer serves, as such tokens often last an hour.
	commandReuse      = 20 * time.Minute
	forcedRunInterval = time.Minute
)

func commandSecret(argv, writable []string) (Secret, error) {
	untrusted := func(path string) bool {
		resolved, _ := filepath.EvalSymlinks(path)
		return !filepath.IsAbs(path) || fspath.WithinAny(path, writable) || resolved != "" && fspath.WithinAny(resolved, writable)
	}
	folders := plan.TrustedPath(writable)
	candidates := []string{argv[0]}
	if !strings.Contains(argv[0], "/") {
		candidates = nil
		for _, folder := range folders {
			candidates = append(candidates, filepath.Join(folder, argv[0]))
		}
	}
	at := slices.IndexFunc(candidates, func(path string) bool { _, err := exec.LookPath(path); return err == nil && !untrusted(path) })
	if at < 0 {
		return Secret{}, message.WithFix(fmt.Errorf("there is no program %q outside the folders that the box can write", argv[0]), "install it, or give its absolute path")
	}
	command := &secretCommand{program: candidates[at], args: argv[1:], path: strings.Join(folders, string(filepath.ListSeparator))}
	return Secret{Get: command.getSecret, Renew: command.renewSecret}, nil
}

type secretCommand struct {
	program, path string
	args          []string

	mu    sync.Mutex
	value string
	err   error
	until time.Time
	// lastForcedRun is when a 401 last caused a run.
	lastForcedRun time.Time
}

// renewSecret reruns the command if its last output was rejected, at most once per forcedRunInterval.
func (c *secretCommand) renewSecret(ctx context.Context, rejected string) (string, error) {
	c.mu.Lock()
	if c.value == rejected && time.Since(c.lastForcedRun) >= forcedRunInterval {
		c.until, c.lastForcedRun = time.Time{}, time.Now()
	}
	c.mu.Unlock()
	return c.getSecret(ctx)
}

// getSecret keeps the last answer when a later run fails, and does not let the box start runs at will.
func (c *secretCommand) getSecret(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Round(0).After(c.until) { // by the wall clock, which goes on during a sleep
		var value string
		if value, c.err = c.run(ctx); c.err == nil {
			c.value, c.until = value, time.Now().Add(commandReuse)
		} else if ctx.Err() == nil {
			c.until = time.Now().Add(commandTimeout)
		}
	}
	if c.value != "" {
		return c.value, nil
	}
	return "", c.err
}

func (c *secretCommand) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.program, c.args...)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "PATH="+c.path, "PWD=/")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // the terminal is the agent's
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	name := "the output of " + filepath.Base(c.program)
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s failed on the host (%v); run it there to see why", filepath.Base(c.program), err)
	}
	return cleanSecret(string(output), name)
}
