// Package host is the engine with no box, for use inside a container that is
// the boundary already. It guarantees only that nothing outlives the run.
package host

import (
	"context"
	"errors"
	"os"
	"syscall"

	"agentbox/launcher/engine"
	"agentbox/launcher/inside"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// Engine runs init as a plain child process.
type Engine struct{}

// Start starts init.
func (Engine) Start(_ context.Context, p *plan.Plan, dir string) (engine.Box, error) {
	limits := p.Limits
	for name, set := range map[string]bool{
		engine.LimitMemory: limits.Memory > 0, engine.LimitCPUs: limits.CPUs > 0, engine.LimitPids: limits.Pids > 0, engine.LimitTmp: limits.Tmp > 0,
	} {
		if set {
			return nil, &engine.CannotLimit{Limit: name, Cause: message.WithFix(errors.New("the host engine makes no box"),
				"set it on the container that you are in, and take it out of the profile")}
		}
	}
	child, err := engine.Spawn(func(stdio [3]*os.File) (*os.Process, error) {
		argv := inside.Argv(p, inside.SocketOnStdin)
		return os.StartProcess(argv[0], argv, &os.ProcAttr{Env: []string{}, Files: stdio[:], Sys: &syscall.SysProcAttr{Setsid: true}})
	})
	if err != nil {
		return nil, err
	}
	b := box{child}
	if err := b.Remember(dir); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Sweep waits for init to end what it started.
func (Engine) Sweep(ctx context.Context, id, dir string) error {
	return engine.AwaitOrphan(ctx, id, dir)
}

type box struct{ *engine.Child }
