// Package lifecycle runs a dev container's own commands inside its box, with no
// more rights than the agent will have. A create-time command is on record only
// once it has succeeded, so it runs to its end exactly once.
package lifecycle

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"agentbox/devcontainer"
	"agentbox/images"
	"agentbox/launcher/disk"
	"agentbox/launcher/inside/link"
)

// Lifecycle is that of one run.
type Lifecycle struct {
	Init *link.Client
	Env  *Environment
	// Skip lists the stages to leave out.
	Skip []string
	Dir  string
	// StateFile says which create-time commands have run.
	StateFile string
	Lock      func(context.Context) (unlock func(), err error)
	Progress  images.Progress
}

// startGrace lets a postStartCommand that only sets things up end before the agent starts, whatever waitFor says.
const startGrace = 3 * time.Second

type state struct {
	// Done lists the create-time hooks that have succeeded.
	Done []int
	// Probed is nil until the shell has been asked, after the last of them.
	Probed map[string]string
}

func (l Lifecycle) load() state {
	var s state
	if disk.Load(l.StateFile, &s) != nil {
		return state{}
	}
	return s
}

// due lists the create-time hooks that are still to run.
func (l Lifecycle) due(s state) []int {
	var due []int
	for i, hook := range l.Env.settings.Hooks {
		if hook.Once() && !slices.Contains(s.Done, i) && !slices.Contains(l.Skip, hook.Stage) {
			due = append(due, i)
		}
	}
	return due
}

// Run returns when the agent may start. A server in postAttachCommand goes on, and so does one in postStartCommand if waitFor allows.
func (l Lifecycle) Run(ctx context.Context) error {
	s := l.load()
	if s.Probed == nil || len(l.due(s)) > 0 {
		if err := l.create(ctx); err != nil {
			return err
		}
	} else {
		l.Env.apply(s.Probed)
	}
	progress, goOn := l.Progress, (<-chan time.Time)(nil)
	if !slices.Contains([]string{"", devcontainer.PostStart, devcontainer.PostAttach}, l.Env.settings.WaitFor) {
		progress, goOn = images.Progress{}, time.After(startGrace) // the terminal may be the agent's before it ends
	}
	env, started := l.Env.Environ(), make(chan error, 1)
	go func() {
		err := l.runStage(ctx, devcontainer.PostStart, env, progress)
		if started <- err; err == nil {
			_ = l.runStage(ctx, devcontainer.PostAttach, env, images.Progress{}) // nobody is left to tell
		}
	}()
	select {
	case err := <-started:
		return err
	case <-goOn:
		l.Progress.Say("postStartCommand goes on in the background, as waitFor allows")
		return nil
	}
}

func (l Lifecycle) runStage(ctx context.Context, stage string, env []string, progress images.Progress) error {
	for _, hook := range l.Env.settings.Hooks {
		if hook.Stage == stage && !slices.Contains(l.Skip, stage) {
			if err := l.runHook(ctx, hook, env, progress); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l Lifecycle) create(ctx context.Context) error {
	unlock, err := l.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	s := l.load() // another run may have done it by now
	for i, next := range l.due(s) {
		if i == 0 {
			l.Env.apply(l.probe(ctx))
		}
		if err := l.runHook(ctx, l.Env.settings.Hooks[next], l.Env.Environ(), l.Progress); err != nil {
			return err
		}
		s.Done, s.Probed = append(s.Done, next), nil
		if err := disk.Save(l.StateFile, s); err != nil {
			return err
		}
	}
	if s.Probed == nil {
		s.Probed = l.probe(ctx)
	}
	l.Env.apply(s.Probed)
	return disk.Save(l.StateFile, s)
}

// probe returns nil if it fails, and so is tried again by the next run.
func (l Lifecycle) probe(ctx context.Context) map[string]string {
	probed, err := l.Env.probe(ctx, l.Init)
	if err != nil && ctx.Err() == nil {
		l.Progress.Say("going on without the variables of the user's shell (userEnvProbe): %v", err)
	}
	return probed
}

func (l Lifecycle) runHook(ctx context.Context, hook devcontainer.Hook, env []string, progress images.Progress) error {
	progress.Say("running %s from %s", hook.Stage, hook.Origin)
	failures := make([]error, len(hook.Commands))
	var running sync.WaitGroup
	for i, command := range hook.Commands {
		running.Go(func() { failures[i] = l.runCommand(ctx, hook, command, env, progress) })
	}
	running.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(failures...)
}

func (l Lifecycle) runCommand(ctx context.Context, hook devcontainer.Hook, command devcontainer.Command, env []string, progress images.Progress) error {
	prefix := ""
	if command.Name != "" {
		prefix = command.Name + ": "
	}
	failure := &Failure{Hook: hook, Command: command}
	job, err := Start(l.Init, l.Env.expand(command.Argv), env, l.Dir, func(line string) { progress.Detail("%s%s", prefix, line) })
	if refusal, ok := errors.AsType[*link.Refusal](err); ok {
		failure.Status, failure.Output = max(refusal.Status, 1), []string{refusal.Reason}
		return failure
	} else if err != nil {
		return err
	}
	if failure.Status, err = job.Wait(ctx); err != nil || failure.Status == 0 {
		return err
	}
	failure.Output = job.Tail()
	return failure
}
