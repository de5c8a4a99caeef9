package launcher

import (
	"context"
	"os"

	"agentbox/launcher/engine"
	"agentbox/launcher/fspath"
	"agentbox/launcher/plan"
	"agentbox/launcher/supply"
)

// beginBoxEarly hides the start of init behind the work that comes before startBox.
func (r *run) beginBoxEarly(context.Context) error {
	if eager, ok := r.engine.(engine.Eager); ok && !r.DryRun {
		r.discard = eager.Begin(r.plan)
	}
	return nil
}

func (r *run) discardEarlyBox() {
	if r.discard != nil {
		r.discard()
	}
}

// provideImage gets the native engine its image, and keeps that in the store while the box runs.
func (r *run) provideImage(ctx context.Context) error {
	if r.plan.Image != plan.ImageDefault && !r.profile.Build.IsZero() {
		r.notes = append(r.notes, "the profile's build keys apply only to the default image")
	}
	if r.plan.Image == plan.ImageHost && r.plan.Runtime == "" || !r.boxed() {
		return nil
	}
	if err := supply.CleanPath(r.profile); err != nil || r.plan.Engine != plan.EngineNative || r.plan.Image == plan.ImageHost {
		return err
	}
	return r.holdImage(ctx, r.plan)
}

func (r *run) holdImage(ctx context.Context, p *plan.Plan) error {
	held, err := supply.NewImages(r.host.Dirs, r.progress()).ForNative(ctx, p)
	if err != nil {
		return err
	}
	p.Root = &plan.Root{Dir: fspath.Resolve(held.Root), Env: held.Env}
	r.stops = append(r.stops, held.Release)
	return nil
}

func (r *run) prepareHome(context.Context) error {
	if !r.boxed() {
		return nil
	}
	return os.MkdirAll(r.plan.HomeSource(), 0o700)
}

// startBox ends with init's word that the box is sound.
func (r *run) startBox(ctx context.Context) (err error) {
	r.box, err = r.engine.Start(ctx, r.workspace.Instantiate(r.plan), r.record.Dir)
	for r.waive(err) {
		if err = r.saveStart(); err == nil {
			r.box, err = r.engine.Start(ctx, r.workspace.Instantiate(r.plan), r.record.Dir)
		}
	}
	var evidence []string
	if err == nil && r.boxed() {
		evidence, err = r.box.Init().Evidence()
	}
	if err == nil {
		r.noteBox(ctx, evidence)
	}
	return err
}
