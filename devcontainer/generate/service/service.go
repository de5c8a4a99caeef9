// Package service is the program of a generated dev container's gateway service:
// the network gateway, and the synchronizer between the user's tree and the replica.
//
// The dev container holds a shared lock on generate.LinkDir while it runs, and exits
// unless generate.RunFile exists. A run begins or ends only under the exclusive lock,
// so the replica is never reset while it is in use: a gateway that restarts resumes the run.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/devcontainer/generate"
	"agentbox/launcher/disk"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/retry"
	"agentbox/profiles"
)

const (
	// devExitTimeout is how long a stopping gateway waits for a dev container that is stopping too.
	devExitTimeout = 2 * time.Second
	flushTimeout   = 10 * time.Second
	bootIDFile     = "/proc/sys/kernel/random/boot_id"
)

// Serve runs until SIGTERM or an error. policyDir has egress.json and workspace.json.
func Serve(ctx context.Context, policyDir string, log io.Writer) error {
	if err := generate.RemoveSocket(); err != nil {
		return err
	}
	dirs, err := plan.UserDirs()
	if err != nil {
		return err
	}
	profile, err := generate.ReadWorkspacePolicy(filepath.Join(policyDir, "workspace.json"))
	if err != nil {
		return err
	}
	terminated, stopSignals := signal.NotifyContext(ctx, unix.SIGTERM, os.Interrupt)
	defer stopSignals()
	s, err := openSession(terminated, record.Store{Dirs: dirs}, profile, log)
	if err != nil {
		return err
	}
	defer s.run.Release()
	failures := make(chan error, 2)
	stopWatching := s.watch(func(cause error) {
		failures <- message.WithFix(fmt.Errorf("the dev container's changes can no longer be delivered: %w", cause), restartFix)
	})
	go func() { failures <- generate.ServeGateway(filepath.Join(policyDir, "egress.json"), dirs, log) }()
	select {
	case err = <-failures:
	case <-terminated.Done():
	}

	for range retry.For(ctx, devExitTimeout, 10*time.Millisecond, 100*time.Millisecond) {
		if lock, _ := lockOutDev(); lock != nil {
			defer lock.Close()
			stopWatching()
			return errors.Join(err, finalizeRun(ctx, s.run, s.git, s.files))
		}
	}
	defer stopWatching()
	flushCtx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	_ = s.files.Flush(flushCtx) // The next gateway delivers the rest.
	return err
}

const restartFix = "stop both containers and start them again; the replica's changes are then delivered or held"

// lockOutDev takes the exclusive lock. It returns a nil file if another container holds the lock.
func lockOutDev() (*os.File, error) {
	lock, err := disk.Lock(generate.LinkDir, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil
	}
	return lock, err
}

// openSession resumes the run that the dev container is using, or else begins one.
func openSession(ctx context.Context, store record.Store, profile *profiles.Profile, log io.Writer) (*session, error) {
	lock, err := lockOutDev()
	if err != nil {
		return nil, err
	}
	if lock == nil {
		s, err := resumeSession(store, profile)
		if err != nil {
			return nil, message.WithFix(fmt.Errorf("cannot resume the dev container's run: %w", err), restartFix)
		}
		fmt.Fprintln(log, "resumed run", s.run.ID)
		return s, nil
	}
	defer lock.Close()
	if err := finalizeAbandoned(ctx, store); err != nil {
		return nil, err
	}
	s, err := beginSession(ctx, store, profile, log)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(log, strings.Join(append([]string{"began run " + s.run.ID}, s.files.Notes()...), "; "))
	bootID, err := os.ReadFile(bootIDFile)
	if err != nil {
		return nil, err
	}
	return s, disk.Replace(generate.RunFile, append(bootID, s.run.ID+"\n"...), 0o644)
}

func readRunID() (string, error) {
	text, err := os.ReadFile(generate.RunFile)
	_, id, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
	return id, err
}

// Review calls execute, which runs the agentbox command with that name, once every run is finalized.
func Review(ctx context.Context, name string, execute func() error) error {
	if names := []string{"diff", "apply", "discard", "undo", "ps", "prune"}; !slices.Contains(names, name) {
		return message.WithFix(fmt.Errorf("the gateway service has no command %q", name), "use one of %s", strings.Join(names, ", "))
	}
	dirs, err := plan.UserDirs()
	if err != nil {
		return err
	}
	lock, err := lockOutDev()
	if err != nil {
		return err
	} else if lock == nil {
		return errStillRunning
	}
	defer lock.Close()
	if err := finalizeAbandoned(ctx, record.Store{Dirs: dirs}); err != nil {
		return err
	}
	return execute()
}

var errStillRunning = message.WithFix(errors.New("the dev container or its gateway is still running"), "stop both with `docker compose stop`")
