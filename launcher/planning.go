package launcher

import (
	"context"
	"errors"

	"agentbox/launcher/boundary"
	"agentbox/launcher/engine"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
	"agentbox/launcher/supply"
)

func (r *run) loadProfile(context.Context) error {
	dirs, err := plan.UserDirs()
	if err != nil {
		return err
	}
	if r.host, err = plan.ThisHost(dirs); err != nil {
		return err
	}
	r.record = record.Store{Dirs: dirs}.Run(record.NewID())
	if r.profile, err = r.load(dirs); err != nil {
		return err
	}
	return boundary.CheckWorkspace(r.profile.Workspace, dirs.Home)
}

func (r *run) planBox(ctx context.Context) error {
	name, image, err := supply.Choose(ctx, r.profile)
	if err != nil {
		return err
	}
	mayCopy := func(ctx context.Context) error { return r.workspace.CheckMayLeave(ctx) }
	if r.engine, err = supply.Engine(name, r.host.Dirs, r.Console.Err, mayCopy); err != nil {
		return err
	}
	r.plan, err = plan.Build(r.profile, plan.Request{
		ID: r.record.ID, RunDir: r.record.Dir, Engine: name, Image: image,
		Command: r.Command, Bypass: r.Bypass, Unattended: r.Bypass || r.Prompt != "" || r.Detach,
	}, r.host)
	if err != nil || !r.boxed() {
		return err
	}
	return boundary.CheckRoots(r.plan, r.host.Dirs.Home)
}

// boxed is false on the host engine, where there are no mounts and no gateway.
func (r *run) boxed() bool { return r.plan.Engine != plan.EngineHost }

func (r *run) checkPlan(context.Context) error {
	if len(r.plan.Command) == 0 {
		return message.WithFix(errors.New("there is no command to run"), "name one: agentbox run -- COMMAND")
	}
	if !r.boxed() {
		return errors.Join(checkNeedsNoBox(r.profile), report.CheckObservable(r.plan.Engine, r.FailOn))
	}
	return errors.Join(boundary.CheckPlan(r.plan, r.host.Dirs), r.checkCluster())
}

// checkCluster keeps the login to a cluster out of the box.
func (r *run) checkCluster() error {
	cluster, ok := r.engine.(engine.Cluster)
	if !ok {
		return nil
	}
	problems := []error{cluster.Check(r.plan)}
	for _, file := range cluster.Logins(r.host.Dirs.Home) {
		problems = append(problems, checkUnseen(r.plan, fspath.Resolve(file)))
	}
	return errors.Join(problems...)
}

func (r *run) printPlan() error {
	text, err := message.JSON(r.plan, "  ")
	if cluster, ok := r.engine.(engine.Cluster); ok {
		text, err = cluster.Manifests(r.plan, r.record.Dir)
	}
	if err == nil {
		_, err = r.Console.Out.Write(text)
	}
	return err
}
