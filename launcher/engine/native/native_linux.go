package native

import (
	"context"
	"errors"
	"os"

	"agentbox/launcher/engine"
	"agentbox/launcher/engine/cgroup"
	"agentbox/launcher/engine/idmap"
	"agentbox/launcher/engine/oci"
	"agentbox/launcher/inside"
	"agentbox/launcher/plan"
)

// Start makes the box.
func (e *Engine) Start(_ context.Context, p *plan.Plan, dir string) (engine.Box, error) {
	layout, err := lay(p, dir)
	if err != nil {
		return nil, err
	}
	if err := layout.MakeTargets(p); err != nil {
		return nil, err
	}
	b := box{e.takeEarly(), cgroup.Group{RunDir: dir}}
	confine := func(pid int) error { return b.group.Confine(pid, p.Limits) }
	if b.Child != nil {
		if err = confine(b.Process.Pid); err == nil {
			err = buildAround(b.Process, p, layout)
		}
	} else if b.Child, err = startWhole(p, layout, confine); err != nil {
		return nil, errors.Join(explain(err), b.group.Remove())
	}
	if err == nil {
		err = b.Remember(dir)
	}
	if err != nil {
		return nil, errors.Join(explain(err), b.Close())
	}
	return b, nil
}

// startWhole starts init in a finished root.
func startWhole(p *plan.Plan, layout engine.Layout, confine func(pid int) error) (*engine.Child, error) {
	outside := identity(p)
	spec, err := oci.Spec(p, layout, inside.Argv(p, inside.SocketOnStdin), outside)
	if err != nil {
		return nil, err
	}
	return engine.Spawn(func(stdio [3]*os.File) (*os.Process, error) {
		if p.Runtime != "" {
			return runUnderRuntime(p, spec, layout, outside.Mapped, stdio, confine)
		}
		return run(spec, layout, outside.Mapped, stdio, confine)
	})
}

func identity(p *plan.Plan) oci.Identity {
	if idmap.Needed() {
		return oci.Identity{UID: p.User.UID, GID: p.User.GID, Mapped: true}
	}
	return oci.Identity{UID: os.Geteuid(), GID: os.Getegid()}
}

// Sweep waits for init to take the box down.
func (*Engine) Sweep(ctx context.Context, id, dir string) error {
	err := engine.AwaitOrphan(ctx, id, dir)
	_ = cgroup.Group{RunDir: dir}.Remove()
	return err
}

type box struct {
	*engine.Child
	group cgroup.Group
}

func (b box) Close() error { return errors.Join(b.Child.Close(), b.group.Remove()) }
