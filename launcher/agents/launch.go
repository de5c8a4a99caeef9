package agents

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"agentbox/launcher/agents/login"
	"agentbox/launcher/agents/program"
	"agentbox/launcher/agents/setup"
	"agentbox/launcher/fspath"
	"agentbox/launcher/gateway"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// Request is what one run asks of its agent.
type Request struct {
	Profile *profiles.Resolved
	Host    plan.Host
	// Mode is empty to leave the choice to the agent's settings.
	Mode, Prompt string
	// DryRun lets a Plan be made with no credential.
	DryRun bool
	// SignIn makes the run that of the agent's own login command.
	SignIn bool
}

// Launch is an agent in one run.
type Launch struct {
	*Adapter
	Request
	// Credentials and ResponseFilters are for the gateway.
	Credentials     []gateway.Credential
	ResponseFilters []gateway.ResponseFilter
	// Notices are for the caller, before the start.
	Notices []string

	plan        *plan.Plan
	own         *setup.Own
	settingsEnv map[string]string
	hasHooks    bool
	instruction string
	// subscribed is the login in use, without its tokens. It is nil with a key.
	subscribed *login.Account
	flags      []string
	seeds      []func(*setup.Home) error
	fetch      *program.Build
	programDir string
}

// Equip adds the agent to a Plan whose command is the one that Choose gave. It
// changes nothing on disk. With no box, the agent keeps the caller's own
// settings and credential, and only its arguments are spelled.
func (a *Adapter) Equip(p *plan.Plan, request Request) (*Launch, error) {
	l := &Launch{Adapter: a, Request: request, plan: p}
	p.Agent = a.Name
	var err error
	if l.flags, err = l.chooseMode(); err != nil {
		return nil, err
	}
	if p.Engine == plan.EngineHost {
		return l, l.spell()
	}
	for _, step := range []func(*Launch) error{(*Launch).readSetup, (*Launch).connect, (*Launch).bringSetup, a.configure, (*Launch).spell, (*Launch).provide} {
		if err := step(l); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *Launch) files() setup.Host {
	return setup.Host{Home: l.Host.Dirs.Home, Env: l.Host.Env, Hidden: l.Profile.HideRoots, BoxWritable: l.boxWritable}
}

func (l *Launch) boxWritable(dir string) bool {
	if dir == l.plan.Workspace || slices.Contains(l.Profile.AllWritableRoots(), dir) {
		return true
	}
	_, err := os.Lstat(l.Host.Dirs.Project(dir))
	return err == nil
}

func (l *Launch) readSetup() (err error) {
	layout := l.layout
	if l.SignIn {
		layout = setup.Layout{}
	}
	l.own, err = setup.Read(layout, l.files(), l.Profile.MCP, l.plan.Workspace)
	if err == nil && l.variables != nil {
		l.settingsEnv = l.variables(l.own)
	}
	return err
}

func (l *Launch) bringSetup() error {
	for _, name := range l.passes {
		if _, set := l.plan.Env[name]; !set && l.getenv(name) != "" {
			l.plan.Set(name, l.getenv(name))
		}
	}
	leftOut := l.own.Scrub(func(variable string) bool {
		_, set := l.plan.Env[variable]
		return set || l.brokered(variable)
	})
	l.reportLeftOut(leftOut)
	l.plan.Needs, l.hasHooks = l.own.Needs(l.plan.Dir)
	if l.plan.Unattended {
		l.instruction = instruction(&l.Profile.Profile, l.plan)
	}
	return nil
}

func (l *Launch) reportLeftOut(names []string) {
	if len(names) > 8 {
		names = append(names[:8], fmt.Sprintf("%d more", len(names)-8))
	}
	if len(names) > 0 {
		l.Notices = append(l.Notices, "left out of the box, as it may be secret: "+strings.Join(slices.Compact(names), "; "))
	}
}

// Prepare fetches the program if need be, and seeds the private home. It may add Notices.
func (l *Launch) Prepare(ctx context.Context, progress io.Writer) error {
	if l.plan.Engine == plan.EngineHost {
		return nil
	}
	// An agent would retry for minutes before it showed that the login is dead.
	if l.subscribed != nil && len(l.Credentials) > 0 {
		if _, err := l.Credentials[0].Secret.Get(ctx); err != nil {
			return err
		}
	}
	if l.fetch != nil {
		if err := l.fetch.Fetch(ctx, program.Registry(l.getenv, l.Host.Dirs.Home), fspath.Resolve(l.Host.Dirs.Cache), progress); err != nil {
			return message.WithFix(fmt.Errorf("cannot fetch the agent %s (%s %s): %w", l.Name, l.fetch.Package, l.fetch.Version, err),
				"check the version and the way to the npm registry, or use an image that has it, with `agents: {%s: {version: image}}`", l.Name)
		}
	}
	if err := l.seedHome(); err != nil {
		return fmt.Errorf("cannot prepare the private home in %q: %w", l.plan.HomeSource(), err)
	}
	return nil
}

// Finish waits for a renewal of the login that is under way.
func (l *Launch) Finish() {
	if l.subscribed != nil {
		_ = l.Logins(l.Host.Dirs).Settle() // with no lock there is no renewal either
	}
}

func (l *Launch) seedHome() error {
	home, err := setup.OpenHome(l.plan.HomeSource())
	if err != nil {
		return err
	}
	defer home.Close()
	leftOut, err := l.own.CopyTo(home, l.Name)
	l.reportLeftOut(leftOut)
	for _, seed := range l.seeds {
		if err == nil {
			err = seed(home)
		}
	}
	return err
}
