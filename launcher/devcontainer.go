package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentbox/devcontainer"
	"agentbox/devcontainer/container"
	"agentbox/devcontainer/lifecycle"
	"agentbox/devcontainer/sidecar"
	"agentbox/devcontainer/source"
	"agentbox/images"
	"agentbox/launcher/engine"
	"agentbox/launcher/gateway"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/supply"
)

// devState is the project's dev container. Its container is nil in a run that has none.
type devState struct {
	container *container.Container
	env       *lifecycle.Environment
	network   *sidecar.Network
}

// devTrust follows the project into its worktrees.
func (r *run) devTrust() devcontainer.Trust {
	return devcontainer.TrustFor(r.host.Dirs, cmp.Or(r.git.startedIn, r.profile.Workspace))
}

// chooseDevcontainer takes the project's dev container where nobody chose an image and the caller has trusted it.
func (r *run) chooseDevcontainer(context.Context) error {
	profile := r.profile
	if profile.Image != "" || !profile.Build.IsZero() || profile.Engine == plan.EngineHost ||
		len(devcontainer.Find(profile.Workspace)) == 0 || profile.Managed.CheckImage(plan.ImageDevcontainer) != nil {
		return nil
	}
	if r.devTrust().Given() {
		profile.Image = plan.ImageDevcontainer
	} else {
		r.say("this project has a dev container; to run in it, use `agentbox trust` or `--image devcontainer`")
	}
	return nil
}

// loadDevcontainer comes after the hiding of files, as none of those may get into a build.
func (r *run) loadDevcontainer() (*devcontainer.Project, error) {
	options := devcontainer.OptionsOf(r.profile, r.host.Env)
	options.Hidden = r.workspace.HiddenPaths()
	project, err := devcontainer.Load(options)
	if err != nil {
		return nil, err
	}
	if project.Err != nil {
		return nil, project.Err
	}
	if r.Flags.Image != plan.ImageDevcontainer {
		return project, devcontainer.Refuse(r.devTrust().Pending(project))
	}
	// No trust would notice a change, so the box must not write what makes the next such run build.
	r.profile.Protect.Add = append(r.profile.Protect.Add, project.FilesElsewhere()...)
	return project, nil
}

// planDevcontainer builds if it has to, since the Plan depends on what is in the image. A dry run does not.
func (r *run) planDevcontainer(ctx context.Context) error {
	if r.plan.Image != plan.ImageDevcontainer || !r.boxed() {
		return nil
	}
	project, err := r.loadDevcontainer()
	if err != nil {
		return err
	}
	store := container.NewStore(r.host.Dirs, r.plan.Workspace, images.Progress{To: r.progress()})
	place := container.Place{
		Workspace: r.plan.Workspace, Home: r.plan.User.Home, ReadOnly: r.profile.ReadOnlyWorkspace,
		Roots: slices.Concat(r.profile.ReadableRoots, r.profile.AllWritableRoots()),
	}
	var built *container.Built
	if r.DryRun {
		if built = store.Find(project, place.Home); built == nil {
			r.sayDropped(project.Known.Dropped)
			r.say("the dev container is not built yet, so this Plan lacks its image, user and folders")
			return nil
		}
	} else if built, err = r.provideDevcontainer(ctx, store, project, place); err != nil {
		r.sayDropped(project.Known.Dropped) // one of them may be why
		return err
	}
	r.stops = append(r.stops, built.Release)
	throwAway := ""
	if !r.profile.KeepHome {
		throwAway = filepath.Join(r.record.DevcontainerDir(), "kept")
	}
	c, err := store.Open(project, built, place, throwAway)
	if err != nil {
		return err
	}
	c.AddTo(r.plan, r.workspace.MountPrivate)
	r.dev = devState{container: c, env: lifecycle.NewEnvironment(r.plan, c.Settings, c.Main.Config.Env), network: sidecar.NewNetwork(c)}
	r.dev.network.Name(r.plan)
	if r.DryRun || !c.HasRun() {
		r.sayDropped(c.Dropped)
	} else if len(c.Dropped) > 0 {
		r.notes = append(r.notes, fmt.Sprintf("dropped settings: %d (see `agentbox devcontainer read`)", len(c.Dropped)))
	}
	return r.gate(ctx) // its variables can ask for bypass too
}

func (r *run) provideDevcontainer(ctx context.Context, store container.Store, project *devcontainer.Project, place container.Place) (*container.Built, error) {
	if err := supply.CleanPath(r.profile); err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // so that a build that is called off tidies up
	defer stop()
	order := container.Order{Project: project, Place: place, Vet: func(sent source.Digests) error {
		if r.Flags.Image == plan.ImageDevcontainer {
			return nil
		}
		return devcontainer.Refuse(r.devTrust().PendingContexts(sent))
	}}
	if r.plan.Engine == plan.EngineNative {
		order.Fetch = supply.NewImages(r.host.Dirs, r.progress()).Find
	}
	built, err := store.Provide(ctx, order)
	if err != nil && ctx.Err() != nil {
		err = message.WithFix(errors.New("the dev container's build was interrupted"), "run this again; the steps that were done are cached")
	}
	return built, err
}

func (r *run) sayDropped(dropped []devcontainer.Drop) {
	for _, drop := range dropped {
		r.say("dropped %s", drop)
	}
}

// imageName is what the launch line calls the image.
func (r *run) imageName() string {
	if r.dev.container != nil {
		return plan.ImageDevcontainer
	}
	return r.plan.Image
}

// borrowDevcontainer leaves a run with the dev container's image alone, for use around another workspace.
func (r *run) borrowDevcontainer(ctx context.Context) error {
	if r.plan.Image != plan.ImageDevcontainer {
		return nil
	}
	err := inOrder(ctx, r.planWorkspace, r.planDevcontainer)
	r.profile.Image, r.dev = r.plan.Image, devState{}
	return err
}

func (r *run) prepareDevcontainer(ctx context.Context) error {
	if r.dev.container == nil {
		return nil
	}
	return r.dev.container.Fill(ctx, r.plan.HomeSource())
}

// startDevcontainer runs the project's own commands, so it comes after everything that confines the box.
func (r *run) startDevcontainer(ctx context.Context) error {
	c := r.dev.container
	if c == nil {
		return nil
	}
	if timeout := r.plan.Limits.Timeout; timeout > 0 {
		timer := time.AfterFunc(timeout, func() {
			r.abort(limitEnding(record.StatusTimedOut, limitTimeout, "the dev container was not ready within the timeout of %s", timeout))
		})
		defer timer.Stop()
	}
	if err := r.startServices(ctx); err != nil {
		return err
	}
	stateFile := c.Progress()
	if r.Copy { // what the commands make there is not the project's
		stateFile = filepath.Join(r.record.Dir, "lifecycle.json")
	}
	err := lifecycle.Lifecycle{
		Init: r.box.Init(), Env: r.dev.env, Skip: r.profile.Devcontainer.Skip, Dir: c.Dir,
		StateFile: stateFile, Lock: c.Lock, Progress: images.Progress{To: r.progress()},
	}.Run(ctx)
	if failure, ok := errors.AsType[*lifecycle.Failure](err); ok {
		return failure.Explain(err, r.blockedSoFar(ctx))
	}
	return err
}

func (r *run) startServices(ctx context.Context) error {
	notes, err := r.dev.network.Start(ctx, sidecar.Run{
		Plan: r.plan, Init: r.box.Init(), Host: r.host, Dir: r.record.SidecarsDir(), StartBox: r.startSidecar, Progress: images.Progress{To: r.progress()},
	})
	r.notes, r.stops = append(r.notes, notes...), append(r.stops, r.dev.network.Close)
	return err
}

func (r *run) startSidecar(ctx context.Context, p *plan.Plan, dir string) (engine.Box, error) {
	chosen, err := supply.Engine(p.Engine, r.host.Dirs, r.progress(), r.workspace.CheckMayLeave)
	if err == nil && p.Engine == plan.EngineNative {
		err = r.holdImage(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return chosen.Start(ctx, p, dir)
}

// blockedSoFar lists refused hosts as --allow takes them.
func (r *run) blockedSoFar(ctx context.Context) (hosts []string) {
	_ = record.NewLog[gateway.Event](r.record, gateway.LogName).Read(ctx, nil, func(event gateway.Event) {
		if _, host, allowable := strings.Cut(event.Fix, "--allow "); allowable && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	})
	return hosts
}
