package lifecycle

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"agentbox/devcontainer"
	"agentbox/launcher/plan"
)

// Environment lays a dev container's variables under a Plan's own, which always win.
type Environment struct {
	// mu guards plan.Env once the box runs, as `agentbox exec` reads it during the lifecycle.
	mu       sync.Mutex
	plan     *plan.Plan
	settings devcontainer.Settings
	// container has the image's variables, and containerEnv over them.
	container map[string]string
	// secrets are values that came from the caller.
	secrets []string
	// ours holds the names that the Plan has only by default, or from here.
	ours map[string]plan.Value
}

// NewEnvironment sets containerEnv and remoteEnv. The Plan's later values win too.
func NewEnvironment(p *plan.Plan, settings devcontainer.Settings, imageEnv []string) *Environment {
	e := &Environment{plan: p, settings: settings, container: plan.ParseEnv(imageEnv), ours: map[string]plan.Value{}}
	for name, value := range p.Env {
		if value.FromCaller && value.Text != "" {
			e.secrets = append(e.secrets, value.Text)
		} else if name == "LANG" || name == "SHELL" || name == "TZ" {
			e.ours[name] = value
			if own, set := e.container[name]; set && name != "TZ" {
				e.set(name, own)
			}
		}
	}
	if e.container["PATH"] == "" {
		e.container["PATH"] = plan.DefaultPath
	}
	// People extend the image's PATH here in both spellings, as the reference tool takes one of them in some builds.
	e.settings.ContainerEnv = map[string]string{}
	for name, text := range settings.ContainerEnv {
		e.settings.ContainerEnv[name] = devcontainer.ExpandContainerEnv(strings.ReplaceAll(text, "${PATH}", "${containerEnv:PATH}"), e.container)
	}
	maps.Copy(e.container, e.settings.ContainerEnv)
	e.apply(nil)
	return e
}

// value marks text that holds one of the caller's values, so that it is not stored.
func (e *Environment) value(text string) plan.Value {
	return plan.Value{Text: text, FromCaller: slices.ContainsFunc(e.secrets, func(secret string) bool { return strings.Contains(text, secret) })}
}

func (e *Environment) set(name, text string) {
	current, taken := e.plan.Env[name]
	if ours, isOurs := e.ours[name]; !taken || isOurs && ours == current {
		e.ours[name] = e.value(text)
		e.plan.Env[name] = e.ours[name]
	}
}

// Environ is Plan.Environ, and is safe to call while Lifecycle.Run adds variables.
func (e *Environment) Environ() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.plan.Environ()
}

func (e *Environment) apply(probed map[string]string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, layer := range []map[string]string{e.settings.ContainerEnv, probed} {
		for name, text := range layer {
			e.set(name, text)
		}
	}
	for name, text := range e.settings.RemoteEnv {
		e.set(name, devcontainer.ExpandContainerEnv(text, e.container))
	}
}

// expand fills in the ${containerEnv:NAME} of a command.
func (e *Environment) expand(argv []string) []string {
	argv = slices.Clone(argv)
	for i := range argv {
		argv[i] = devcontainer.ExpandContainerEnv(argv[i], e.container)
	}
	return argv
}
