package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"agentbox/launcher/boundary"
	"agentbox/launcher/console"
	"agentbox/launcher/disk"
	"agentbox/launcher/inside/probe"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/verify"
	"agentbox/launcher/workspace/replica"
	"agentbox/launcher/workspace/review"
	"agentbox/profiles"
)

// Verify starts a box as Run would, but around a workspace of its own, and
// tries each promise from inside. With the host engine it grades this place.
func Verify(ctx context.Context, options Options) (report verify.Report, err error) {
	options.Quiet, options.Command = true, []string{"agentbox", probe.Command}
	ctx, r := newRun(ctx, options)
	defer r.abort(nil)
	defer r.discardEarlyBox()
	if err := r.loadProfile(ctx); err != nil {
		return report, err
	}
	if r.profile.Engine == plan.EngineHost {
		facts, err := boundary.Measure()
		return verify.NewReport(plan.EngineHost, plan.ImageHost, verify.Measured(facts)), err
	}
	stage, err := verify.NewStage(r.host.Dirs.Home)
	defer func() { err = errors.Join(err, stage.Close()) }()
	if err != nil {
		return report, message.WithFix(fmt.Errorf("cannot lay out the canaries: %w", err), "make HOME writable, and point TMPDIR at a short, writable path")
	}
	if err := r.planOn(ctx, stage); err != nil {
		return report, err
	}
	return r.probe(ctx, stage)
}

// planOn makes the caller's Plan, with the stage in place of the project.
func (r *run) planOn(ctx context.Context, stage *verify.Stage) error {
	r.Flags.Hide = append(slices.Clone(r.Flags.Hide), stage.Hidden)
	r.Flags.Readable = append(slices.Clone(r.Flags.Readable), stage.ReadOnly)
	err := errors.Join(os.Setenv(verify.Variable, stage.Canary("variable")), os.Setenv(verify.SecretVariable, stage.Canary("secret")))
	// The project's own Plan is made first, so that verify refuses what run would.
	if err := errors.Join(err, inOrder(ctx, r.loadProfile, r.chooseDevcontainer, r.planBox, r.checkPlan, r.borrowDevcontainer)); err != nil {
		return err
	}
	remote := profiles.HostPattern{Name: verify.RemoteHost, Port: 443}
	r.profile.Workspace = stage.Workspace
	r.profile.Network.Publish = nil // a run under way may have these ports
	r.profile.Network.Allow = append(r.profile.Network.Allow, profiles.Route{Host: remote})
	r.profile.Credentials = append(r.profile.Credentials, profiles.Credential{Env: verify.SecretVariable, Host: remote})
	if err := r.makePlan(ctx); err != nil {
		return err
	}
	// Every branch is open to pushes, so that nothing but the rule against deleting stands in the way.
	r.plan.Egress.Remotes, r.plan.Egress.Push = []string{verify.Remote}, []string{"**"}
	for i, credential := range r.plan.Egress.Credentials {
		if credential.Host == remote {
			r.plan.Egress.Credentials[i].Upstream = stage.RemoteURL()
		}
	}
	toTry := stage.Orders()
	toTry.InPod = r.plan.HasInterface()
	orders, err := json.Marshal(toTry)
	r.plan.Command = slices.Concat(r.plan.Init, []string{probe.Command, string(orders)})
	return err
}

// probe carries the Plan out and grades it. It leaves no trace in the state.
func (r *run) probe(ctx context.Context, stage *verify.Stage) (verify.Report, error) {
	found, err := r.collectFindings(ctx, stage)
	var probes []verify.Probe
	if err == nil {
		probes = slices.Concat(verify.Measured(found.Facts), stage.Grade(found, r.plan.Egress.Off))
		if r.plan.HasInterface() {
			probes = slices.DeleteFunc(probes, func(p verify.Probe) bool { return p.Name == "interfaces" })
		}
		probes = append(probes, stage.GradeUndo(r.undo(ctx)))
	}
	if r.record.Settled() {
		err = errors.Join(err, disk.RemoveTree(r.record.Dir), disk.RemoveTree(r.host.Dirs.Project(stage.Workspace)),
			replica.NewPool(r.record.Store()).RemoveAllOf(stage.Workspace))
	}
	return verify.NewReport(r.plan.Engine, r.plan.Image, probes), err
}

func (r *run) undo(ctx context.Context) error {
	changes, err := review.Open(r.record)
	if err != nil {
		return err
	}
	defer changes.Close()
	move, err := changes.Undo(false, nil)
	if err == nil {
		_, err = changes.Make(ctx, move)
	}
	return err
}

func (r *run) collectFindings(ctx context.Context, stage *verify.Stage) (probe.Findings, error) {
	r.Console = console.Console{In: stage.Terminal(), Out: stage.Terminal(), Err: r.Console.Err}
	status, err := r.carryOut(ctx)
	if err != nil {
		return probe.Findings{}, err
	} else if status != 0 {
		return probe.Findings{}, message.WithFix(fmt.Errorf("the probes ended with status %d", status), "see `agentbox doctor`")
	}
	return stage.Findings()
}
