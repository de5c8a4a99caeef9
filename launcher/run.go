// Package launcher is the sequence of a run. The command starts only after
// every step before it has succeeded, and whatever was begun is settled, by
// this process or, if it dies, by another.
package launcher

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"agentbox/launcher/agents"
	"agentbox/launcher/console"
	"agentbox/launcher/engine"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/settle"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/worktree"
	"agentbox/profiles"
)

// Options is what the caller asked of one run.
type Options struct {
	Flags profiles.Flags
	// Command is empty for the profile's agent.
	Command []string
	Bypass  bool
	Mode    string
	Prompt  string
	Detach  bool
	DryRun  bool
	Quiet   bool
	Console console.Console
	// Report is a file for the report, and FailOn the kinds of finding that fail the run.
	Report string
	FailOn []string
	// Copy runs on a private copy of the workspace.
	Copy bool
	// DropJournal removes what diff and undo need when the run ends.
	DropJournal bool
	// Worktree is empty for a run in the workspace itself.
	Worktree worktree.Options

	// signIn is set for the run of an agent's login command.
	signIn *signIn
}

// run is the state of one run. Each part keeps its fields and steps in a file of its own.
type run struct {
	Options
	host    plan.Host
	profile *profiles.Resolved
	record  *record.Run
	plan    *plan.Plan
	// notes go on the launch line.
	notes     []string
	agent     *agents.Launch
	git       gitState
	dev       devState
	workspace *workspace.Workspace

	engine    engine.Engine
	box       engine.Box
	sentinel  settle.Sentinel
	network   network
	limits    limitWatch
	reporting reporting
	caught    *caught
	// detached says what the command of a detached run gets; it is "" in any other.
	detached       string
	commandStarted bool
	end            link.Event
	// discard is set once the engine has begun a box early.
	discard func()
	// control serves other agentbox commands of the caller's, never the box.
	control *http.ServeMux
	// abort ends the run early, for that reason.
	abort context.CancelCauseFunc
	// stops are called, last first, once nothing in the box runs.
	stops []func()
}

// Run runs a command in a box and returns its exit status.
func Run(ctx context.Context, options Options) (int, error) {
	ctx, r := newRun(ctx, options)
	defer r.abort(nil)
	if r.Detach && !r.DryRun && r.detached == "" {
		return r.detach()
	}
	defer r.leaveWorktree()
	defer r.discardEarlyBox()
	// Which links the report's path may pass through depends on the profile, and a bad profile is reported.
	if err := errors.Join(r.loadProfile(ctx), r.openReport()); err != nil {
		return r.refuse(err)
	}
	if r.reporting.file != "" || r.detached != "" { // planning may build an image, and a run that is cancelled then still has to say so
		r.catchSignals()
	}
	if err := inOrder(ctx, r.finalizeAbandoned, r.finishMoves, r.enterWorktree, r.makePlan); err != nil {
		return r.refuse(err)
	}
	if r.DryRun {
		return 0, r.printPlan()
	}
	return r.carryOut(ctx)
}

func newRun(ctx context.Context, options Options) (context.Context, *run) {
	r := &run{Options: options, control: http.NewServeMux(), detached: takeDetached()}
	r.Bypass = r.Bypass || r.Mode == profiles.ModeBypass
	ctx, r.abort = context.WithCancelCause(ctx)
	return ctx, r
}

// makePlan changes nothing on disk, unless a dev container has to be built first.
func (r *run) makePlan(ctx context.Context) error {
	return inOrder(ctx,
		r.chooseDevcontainer,
		r.planBox,
		r.beginBoxEarly,
		r.gate,
		r.protectDeclared,
		r.protectLocalActions,
		r.planWorkspace,
		r.planDevcontainer,
		r.planGit,
		r.planAgent,
		r.planNetwork,
		r.planGuard,
		r.checkPlan,
	)
}

// carryOut runs the Plan and settles the run.
func (r *run) carryOut(ctx context.Context) (int, error) {
	r.catchSignals()
	if err := r.begin(); err != nil {
		return r.refuse(err)
	}

	// Prepare the host, start the box, and connect it.
	err := inOrder(ctx,
		r.provideImage,
		r.prepareHome,
		r.prepareDevcontainer,
		r.prepareWorkspace,
		r.prepareGit,
		r.prepareAgent,
		r.prepareTrust,
		r.startBox,
		r.watchWorkspace,
		r.watchGit,
		r.startGateway,
		r.serveGuard,
		r.serveControl,
		r.startDevcontainer,
		r.checkNeeds,
		r.announce,
	)
	r.caught.handOver()

	if err == nil {
		err = r.supervise(ctx, r.caught.signals)
	}
	return r.finish(r.stopBox(err))
}

// inOrder runs steps until one fails or the run is called off.
func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}
