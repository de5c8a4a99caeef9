package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"agentbox/launcher/agents"
	"agentbox/launcher/disk"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

// protectDeclared treats a declared agent's settings in the project like a built-in one's.
func (r *run) protectDeclared(context.Context) error {
	r.profile.Protect.Add = append(r.profile.Protect.Add, agents.ProjectSettings(&r.profile.Profile)...)
	return nil
}

// planAgent gives a command that is an agent its adapter. Any other costs nothing.
func (r *run) planAgent(context.Context) error {
	adapter, command, err := agents.Choose(&r.profile.Profile, r.plan.Command)
	if err != nil {
		return err
	}
	if adapter == nil {
		return r.checkNeedsNoAgent()
	}
	mode := cmp.Or(r.Mode, r.profile.Mode)
	if r.Bypass && cmp.Or(r.Mode, profiles.ModeBypass) != profiles.ModeBypass {
		return message.WithFix(fmt.Errorf("--bypass and --mode %s ask for different modes", r.Mode), "leave one of them out")
	} else if r.Bypass {
		mode = profiles.ModeBypass
	}
	r.plan.Command, r.plan.Bypass = command, mode == profiles.ModeBypass
	r.agent, err = adapter.Equip(r.plan, agents.Request{
		Profile: r.profile, Host: r.host, Mode: mode, Prompt: r.Prompt, DryRun: r.DryRun, SignIn: r.signIn != nil,
	})
	if err != nil {
		return err
	}
	for _, credential := range r.agent.Credentials {
		r.addCredential(credential)
	}
	r.network.responseFilters = r.agent.ResponseFilters
	return nil
}

func (r *run) checkNeedsNoAgent() error {
	if r.Prompt == "" && cmp.Or(r.Mode, profiles.ModeBypass) == profiles.ModeBypass {
		return nil
	}
	return message.WithFix(fmt.Errorf("--prompt and --mode are for an agent, and %q is none", r.plan.Command[0]),
		"leave the command out to run the profile's agent, or declare it under `agents:` in the profile")
}

func (r *run) prepareAgent(ctx context.Context) error {
	if r.agent == nil {
		return nil
	}
	r.stops = append(r.stops, r.agent.Finish)
	if r.signIn != nil {
		r.stops = append(r.stops, func() { r.signIn.outcome = r.agent.KeepSignIn() })
	}
	err := r.agent.Prepare(ctx, r.Console.Err)
	for _, notice := range r.agent.Notices {
		r.say("%s", notice)
	}
	return err
}

// agentVersion is "" for a command that is no agent.
func (r *run) agentVersion() string {
	if r.agent == nil {
		return ""
	}
	return r.agent.Version(func(argv ...string) string {
		process, err := r.box.Init().Start(r.command(argv...))
		if err != nil {
			return ""
		}
		defer process.Close()
		defer time.AfterFunc(5*time.Second, process.Close).Stop()
		printed, _ := disk.ReadAll(process.Stdout, 1<<20)
		return string(printed)
	})
}

// checkNeeds looks in the box for the agent, its hooks and its MCP servers. An
// agent goes on without a hook that cannot start, which only a person would notice.
func (r *run) checkNeeds(context.Context) error {
	if len(r.plan.Needs) == 0 {
		return nil
	}
	programs := r.command()
	var scripts []string
	for _, need := range r.plan.Needs {
		programs.Argv = append(programs.Argv, link.Bytes(need.Program))
		if need.Script {
			scripts = append(scripts, need.Program)
		}
	}
	problems, err := r.box.Init().Locate(programs, scripts)
	if err != nil {
		return err
	}
	var lacking []error
	for i, need := range r.plan.Needs {
		switch lack := fmt.Errorf("%s needs %s", message.Text(need.By), problems[i]); {
		case problems[i] == "":
		case need.Always:
			return message.WithFix(lack, "use an image that has it (`--image default` has what the built-in agents need), or set agents.%s.libc or .version", r.plan.Agent)
		case need.Fix != "":
			r.say("%v; %s", lack, need.Fix)
		case r.plan.Unattended:
			lacking = append(lacking, lack)
		default:
			r.say("%v", lack)
		}
	}
	if lacking != nil {
		return message.WithFix(errors.Join(lacking...), "put it in the image or under readableRoots, or take the hook or server out of the agent's settings")
	}
	return nil
}
