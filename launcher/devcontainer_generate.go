package launcher

import (
	"context"
	"maps"
	"path/filepath"
	"strings"

	"agentbox/devcontainer/generate"
	"agentbox/launcher/gateway"
	"agentbox/launcher/plan"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/profiles"
)

// Generated is a .devcontainer that has not been written yet.
type Generated struct {
	generate.Files
	Workspace string
	// LeftOut lists what of the profile the files cannot carry.
	LeftOut []string
}

// GenerateDevcontainer plans a run of the profile's agent, and turns that Plan into files.
func GenerateDevcontainer(ctx context.Context, flags profiles.Flags) (*Generated, error) {
	ctx, r := newRun(ctx, Options{Flags: flags, DryRun: true, Quiet: true})
	defer r.abort(nil)
	if err := r.loadProfile(ctx); err != nil {
		return nil, err
	}
	g := &Generated{Workspace: r.profile.Workspace, LeftOut: generate.Narrow(&r.profile.Profile, r.host.UID == 0)}
	var err error
	if r.plan, err = plan.Build(r.profile, plan.Request{ID: r.record.ID, RunDir: r.record.Dir, Engine: plan.EngineDocker, Image: plan.ImageDefault}, r.host); err != nil {
		return nil, err
	}
	if err := inOrder(ctx, r.protectDeclared, r.planWorkspace, r.planSharedEgress); err != nil {
		return nil, err
	}
	g.Files, err = generate.Recipe{Profile: r.profile, Plan: r.plan, Package: r.agent.Package(), Guarded: r.hasHook()}.Render()
	return g, err
}

// planSharedEgress plans for anyone on the team: of the caller, it knows only which kind of key they use.
func (r *run) planSharedEgress(ctx context.Context) error {
	maps.DeleteFunc(r.host.Env, func(name, _ string) bool {
		return !strings.HasSuffix(name, "_KEY") && !strings.HasSuffix(name, "_TOKEN")
	})
	nowhere := filepath.Join(r.record.Dir, "nobody")
	r.host.Dirs = profiles.Dirs{Home: nowhere, Config: nowhere, State: nowhere, Cache: nowhere}
	if err := r.planAgent(ctx); err != nil {
		return err
	}
	if repo, _ := gitdir.Discover(r.plan.Workspace); repo != nil {
		r.plan.Egress.Remotes = repo.Remotes()
	}
	for _, configured := range r.profile.Credentials {
		r.addCredential(gateway.Credential{Credential: plan.Credential{Credential: configured, Placeholder: gateway.Placeholder(configured.Env)}})
	}
	r.profile.Credentials = nil // their secrets need not be there yet
	return r.planNetwork(ctx)
}
