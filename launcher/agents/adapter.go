// Package agents makes a coding agent feel at home in a box. An Adapter is
// mostly data: how the agent spells a prompt and each mode, where its model is,
// and where it keeps its settings.
//
//	adapter, argv, err := agents.Choose(profile, command)
//	launch, err := adapter.Equip(plan, request) // changes only the Plan
//	err = launch.Prepare(ctx, stderr)           // fetches the program, seeds the home
//
// The agent holds a placeholder, never the credential, and finds the guard in
// settings that it cannot write.
package agents

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/agents/program"
	"agentbox/launcher/agents/setup"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

// Adapter describes one agent.
type Adapter struct {
	Name string
	// choices is the profile's entry for the agent.
	choices profiles.Agent

	// pkg is the npm package that people install, and version the one that agentbox is tested with.
	pkg, version string
	// build is nil for a declared agent.
	build func(version string, platform program.Platform) program.Build

	// headless is the subcommand that runs one prompt, then its aliases, and prompt the arguments that carry it.
	headless, prompt []string
	modes            map[string]mode
	// flagsLast is for an agent that takes flags only after its subcommand.
	flagsLast bool

	// keys are tried in order. With everyKey, the agent gets all that are set.
	keys     []key
	everyKey bool
	// prefers is a variable that the agent takes before all others.
	prefers      string
	subscription *subscription
	// otherClouds are variables that send the agent to a provider whose sign-in cannot be brokered.
	otherClouds []string
	// passes are variables of the caller's that hold no secret, such as the choice of a model.
	passes []string

	layout setup.Layout
	// variables gives those that the caller keeps in the agent's settings.
	variables func(*setup.Own) map[string]string
	// configure adds the agent's settings, variables and seeds.
	configure func(*Launch) error
}

// mode is how an agent is put into one.
type mode struct {
	flags []string
	env   map[string]string
	// givenBy lists the caller's flags that stand in for these. Agents refuse a mode that is given twice.
	givenBy []string
}

func withFlags(flags ...string) mode { return mode{flags: flags} }

// bypassBy takes the flag for bypass, then its other spellings.
func bypassBy(spellings ...string) mode { return mode{flags: spellings[:1], givenBy: spellings} }

const promptMark = "{prompt}"

// Names lists the built-in agents, then those that the profile declares.
func Names(profile *profiles.Profile) []string {
	names := []string{"claude", "codex", "gemini", "opencode"}
	for _, name := range slices.Sorted(maps.Keys(profile.Agents)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Named gives the adapter of a built-in or declared agent.
func Named(profile *profiles.Profile, name string) (*Adapter, error) {
	var adapter *Adapter
	choices, chosen := profile.Agents[name]
	switch name {
	case "claude":
		adapter = claude()
	case "codex":
		adapter = codex()
	case "gemini":
		adapter = gemini()
	case "opencode":
		adapter = opencode()
	default:
		if !chosen {
			return nil, message.WithFix(fmt.Errorf("there is no agent %q", name),
				"choose one of %s, or declare it under `agents:` in the profile", strings.Join(Names(profile), ", "))
		}
		return declared(name, choices)
	}
	adapter.Name, adapter.choices = name, choices
	return adapter, adapter.checkChoices()
}

// Choose gives the adapter for a command and the command to start: the
// profile's agent if none is given. For a command that is no agent, the adapter is nil.
func Choose(profile *profiles.Profile, command []string) (*Adapter, []string, error) {
	if len(command) == 0 {
		adapter, err := Named(profile, profile.Agent)
		if err != nil {
			return nil, nil, err
		}
		return adapter, adapter.command(), nil
	}
	if name := filepath.Base(command[0]); slices.Contains(Names(profile), name) {
		adapter, err := Named(profile, name)
		if err == nil && command[0] == name {
			command = slices.Concat(adapter.command(), command[1:])
		}
		return adapter, command, err
	}
	return nil, command, nil
}

// SettingsFolder is where a built-in agent has its settings on this machine.
func SettingsFolder(name, home string) (string, error) {
	adapter, err := Named(&profiles.Profile{}, name)
	if err != nil {
		return "", err
	}
	return adapter.layout.Folder(home, os.Getenv), nil
}

// Package is what `npm install` takes to install the agent, or "" for a declared one.
func (a *Adapter) Package() string {
	if a.pkg == "" || a.choices.Version == versionOfImage {
		return ""
	}
	return a.pkg + "@" + cmp.Or(a.choices.Version, a.version)
}

func (a *Adapter) command() []string {
	if len(a.choices.Command) > 0 {
		return slices.Clone(a.choices.Command)
	}
	return []string{a.Name}
}

// checkChoices refuses the keys that only a declared agent has.
func (a *Adapter) checkChoices() error {
	c := a.choices
	if len(slices.Concat(c.Command, c.Bypass, c.Prompt, c.State, c.Copy, c.Modes.AcceptEdits, c.Modes.Plan, c.Modes.Auto, c.Modes.DontAsk)) > 0 {
		return message.WithFix(fmt.Errorf("%s is built in, so agents.%[1]s takes only version, libc, hosts and credential", a.Name),
			"remove the other keys, or declare the agent under another name")
	}
	if c.Version != "" && c.Version != versionOfImage && (c.Version[0] < '0' || c.Version[0] > '9' || strings.Count(c.Version, ".") < 2) {
		return message.WithFix(fmt.Errorf("agents.%s.version is %q, which is not an exact version", a.Name, c.Version),
			"write %q, or one such as %s (`npm view %s version` shows the latest)", versionOfImage, a.version, a.pkg)
	}
	return nil
}
