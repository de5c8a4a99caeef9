package launcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"agentbox/launcher/console"
	"agentbox/launcher/engine"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/resident"
)

// termGrace is how long a command has between SIGTERM and the end of its box.
const termGrace = 10 * time.Second

// caught is the caller's signals. Each calls the run off, until handOver makes them the command's.
type caught struct {
	signals chan os.Signal
	started chan struct{}
}

func (c *caught) handOver() { c.started <- struct{}{} }

func (r *run) catchSignals() {
	if r.caught != nil {
		return
	}
	c := &caught{r.Console.Signals(), make(chan struct{})}
	r.caught = c
	go func() {
		for {
			select {
			case <-c.started:
				return
			case received := <-c.signals:
				if sig, ok := received.(syscall.Signal); ok && sig != syscall.SIGPIPE {
					r.abort(&Ending{128 + int(sig), fmt.Errorf("%s before the command started", sig)})
				}
			}
		}
	}()
}

// command is argv with the run's variables and folder.
func (r *run) command(argv ...string) link.Command {
	environ := r.plan.Environ
	if r.dev.env != nil {
		environ = r.dev.env.Environ
	}
	return link.Command{Argv: link.AsBytes(argv), Env: link.AsBytes(environ()), Dir: link.Bytes(r.plan.Dir)}
}

// supervise runs the command until it ends or the run is called off.
func (r *run) supervise(ctx context.Context, signals chan os.Signal) (err error) {
	streams, command := r.Console, r.command(r.plan.Command...)
	command.Main = true
	if r.detached != "" {
		if streams, err = r.detachedConsole(); err != nil {
			return err
		}
	}
	streams.Filter = r.tapOutput()
	streams.Describe(&command)
	process, status, err := console.Start(r.box.Init(), command)
	if status != 0 {
		return &Ending{status, err}
	} else if err != nil {
		return err
	}
	defer process.Close()
	r.commandStarted = true
	resident.ShrinkSoon()
	if r.detached != "" {
		if err := r.releaseCaller(); err != nil {
			return err
		}
	}

	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	go r.watchLimits(watching)
	notCalledOff := context.AfterFunc(ctx, func() { r.terminate(process, context.Cause(ctx)) })
	r.end, err = streams.Attach(ctx, process, command, signals)
	r.noteUsage(r.end.Usage)
	if !notCalledOff() {
		return context.Cause(ctx)
	}
	// Whatever status the command then gave, its work was cut short. An init that
	// is our own child may simply share a signal of the caller's.
	if local := r.plan.Engine == plan.EngineNative || !r.boxed(); r.end.BoxStopped && !local {
		return message.WithFix(fmt.Errorf("the box was stopped by its %s engine, as when a daemon or a node restarts", r.plan.Engine), "run it again; its edits so far are kept")
	}
	return err
}

// terminate lets a command tidy up after an Ending. Any other reason is a protection that has failed, and cannot wait.
func (r *run) terminate(process *link.Process, reason error) {
	if _, orderly := errors.AsType[*Ending](reason); orderly {
		process.Signal(syscall.SIGTERM)
		time.Sleep(termGrace)
	}
	_ = r.box.Init().Close()
}

// stopBox returns once nothing in the box runs, and adds to failure what the engine knows of it.
func (r *run) stopBox(failure error) error {
	var err error
	if r.box != nil {
		err = r.box.Close()
	}
	if errors.Is(err, engine.ErrOutOfMemory) {
		r.limits.note(engine.LimitMemory, true)
		err = nil
	}
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
	return r.blameLimit(errors.Join(failure, err))
}
