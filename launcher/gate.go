package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"agentbox/launcher/agents"
	"agentbox/launcher/agents/bypass"
	"agentbox/launcher/boundary"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// gate lets a run switch prompts off only where policy allows it and a boundary
// stands. In a box, checkPlan and init answer for the boundary. It reads the
// caller's command, so it comes before the agent's adapter.
func (r *run) gate(context.Context) error {
	found := r.modesAskedFor()
	spelling := found.Spelling(bypass.Bypass)
	if auto := found.Spelling(bypass.Auto); auto != "" && r.profile.Permissions.DisableAuto {
		return r.disabled("auto mode", auto, "permissions.disableAutoMode")
	}
	if spelling == "" {
		return nil
	}
	if r.profile.Permissions.DisableBypass {
		return r.disabled("bypass mode", spelling, "permissions.disableBypassPermissionsMode")
	}
	if hidden := r.bypassOfProject(); hidden != "" {
		return message.WithFix(fmt.Errorf("a project cannot turn bypass on, and its config does so with %s", message.Text(hidden)),
			"take that out of the project's `agents` or `env`, or pass --bypass")
	}
	r.plan.Unattended = true // however it was spelled, nobody will be asked
	if r.boxed() {
		return nil
	}
	return r.requireBoundary(spelling)
}

func (r *run) modesAskedFor() bypass.Findings {
	var found bypass.Findings
	switch mode := cmp.Or(r.Mode, r.profile.Mode); {
	case mode == profiles.ModeBypass:
		found = append(found, bypass.Finding{Mode: bypass.Bypass, Spelling: "mode " + mode})
	case r.Bypass:
		found = append(found, bypass.Finding{Mode: bypass.Bypass, Spelling: "--bypass"})
	case mode == "auto":
		found = append(found, bypass.Finding{Mode: bypass.Auto, Spelling: "mode " + mode})
	}
	adapter, command := r.commandUnder(&r.profile.Profile)
	at := bypass.Place{Dir: r.plan.Dir, Home: r.plan.User.Home, Env: r.plan.Environ(), Declared: r.profile.Agents}
	if r.boxed() {
		if adapter != nil && cmp.Or(r.Mode, r.profile.Mode) == "" {
			// The caller's own settings are about to be copied in.
			own := at
			own.Env = append(os.Environ(), at.Env...)
			found = append(found, bypass.Find(command, own)...)
		}
		at.Locate = r.plan.SourceOf
	}
	return append(found, bypass.Find(command, at)...)
}

// commandUnder gives the command with all that profile adds to it for a declared agent.
func (r *run) commandUnder(profile *profiles.Profile) (*agents.Adapter, []string) {
	adapter, command, _ := agents.Choose(profile, r.Command) // its errors are for planAgent to report
	if adapter == nil {
		return nil, command
	}
	declared := profile.Agents[adapter.Name]
	command = slices.Concat(command, declared.ArgumentsByMode()[cmp.Or(r.Mode, profile.Mode)])
	if r.Prompt != "" {
		command = append(command, declared.Prompt...)
	}
	return adapter, command
}

// bypassOfProject finds a bypass that is spelled out only because of the project's config.
func (r *run) bypassOfProject() string {
	spelledOut := func(profile profiles.Profile) string {
		_, command := r.commandUnder(&profile)
		noFiles := func(string) string { return "" }
		return bypass.Find(command, bypass.Place{Dir: r.plan.Dir, Home: r.plan.User.Home, Env: profile.Env, Locate: noFiles}).Spelling(bypass.Bypass)
	}
	if r.Bypass || r.profile.Mode == profiles.ModeBypass || spelledOut(r.profile.WithoutProject()) != "" {
		return ""
	}
	return spelledOut(r.profile.Profile)
}

func (r *run) disabled(mode, spelling, key string) error {
	return message.WithFix(fmt.Errorf("%s is disabled by %s (%s), and this run asks for it with %s", mode, key, r.profile.Origin(key), message.Text(spelling)),
		"run without that, or ask whoever set the key")
}

func (r *run) requireBoundary(spelling string) error {
	facts, err := boundary.Measure()
	if err != nil {
		return fmt.Errorf("cannot measure the boundary that bypass needs: %w", err)
	}
	verdict := boundary.Judge(facts)
	refused := "bypass (" + message.Text(spelling) + ") is refused with the host engine"
	switch {
	case !verdict.Recognised:
		lines := []string{refused + ", because this place is not a boundary:"}
		for _, reason := range verdict.Reasons {
			lines = append(lines, "- "+message.Text(reason))
		}
		return message.WithFix(errors.New(strings.Join(lines, "\n")), "run it in a box: %s", inABox(os.Args[1:], r.Flags.Env))
	case verdict.Root:
		return message.WithFix(fmt.Errorf("%s, because it would run as root in this %s boundary", refused, verdict.Kind),
			"run it as another user (`docker run --user 1000`, or remoteUser in devcontainer.json), or in a box: %s", inABox(os.Args[1:], r.Flags.Env))
	}
	r.notes = append(r.notes, fmt.Sprintf("bypass inside a %s boundary, egress %s", verdict.Kind, verdict.Egress))
	return nil
}

// inABox rewrites the caller's arguments to leave the choice of engine to
// agentbox. Values of variables are left out, as they may be secrets.
func inABox(args, variables []string) string {
	words := slices.Clone(args)
	if at := slices.Index(words, "--engine=host"); at >= 0 {
		words = slices.Delete(words, at, at+1)
	} else if at := slices.Index(words, "--engine"); at >= 0 && at+1 < len(words) && words[at+1] == plan.EngineHost {
		words = slices.Delete(words, at, at+2)
	} else {
		words = slices.Insert(words, min(1, len(words)), "--engine", plan.EngineAuto) // a file chose it
	}
	for i, word := range words {
		for _, variable := range variables {
			if _, value, _ := strings.Cut(variable, "="); value != "" && strings.HasSuffix(word, variable) {
				word = strings.TrimSuffix(word, value) + "..."
			}
		}
		words[i], _ = syntax.Quote(word, syntax.LangBash) // It fails only for a NUL, which no argument holds.
	}
	return "agentbox " + strings.Join(words, " ")
}
