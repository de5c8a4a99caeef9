package profiles

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"agentbox/launcher/fspath"
)

// check refuses what the run asks for above the ceiling.
func (m Managed) check(r *Resolved) error {
	problems := []error{m.CheckRoot(r.Workspace, !r.ReadOnlyWorkspace)}
	for _, s := range r.Settings {
		if err := m.checkSetting(s, r); err != nil {
			problems = append(problems, s.Origin.wrap(err))
		}
	}
	return errors.Join(problems...)
}

func (m Managed) checkSetting(s *Setting, r *Resolved) error {
	builds := r.Image == "" || r.Image == "default"
	// A list of restrictions may name any host.
	if m.Ceiling.Hosts != nil && s.key.tightens() != tightensMore {
		for _, host := range nested[HostPattern](s.value) {
			if err := m.checkCeilingHost(host); err != nil {
				return err
			}
		}
	}
	switch value := s.value.Interface().(type) {
	case Agent:
		return m.checkCopies(value, r.home)
	case uint16:
		if s.Key == "network.hostPorts" && m.Ceiling.HostPorts != nil && !slices.Contains(m.Ceiling.HostPorts, value) {
			return refusal(m.path, "host port "+s.Value, m.Ceiling.HostPorts)
		}
	case string:
		switch {
		case s.isWritableRoot() && m.Forced.ReadOnlyWorkspace && (fspath.Within(value, r.Workspace) || fspath.Within(r.Workspace, value)):
			return m.forbids("writing to the workspace")
		case s.Key == "sharedRoots" && m.Ceiling.SharedRoots != nil && !fspath.WithinAny(value, m.Ceiling.SharedRoots):
			return refusal(m.path, "sharing "+s.Value, m.Ceiling.SharedRoots)
		case s.key.format() == "root":
			return m.CheckRoot(value, s.isWritableRoot())
		case s.Key == "engine" && value != "auto":
			return m.CheckEngine(value)
		case s.Key == "image", s.Key == "kubernetes.depotImage", s.Key == "build.base" && builds:
			return m.CheckImage(value)
		case s.Key == "build.dockerfile" && builds && (m.capsHosts() || m.Ceiling.Images != nil):
			// Its FROM and COPY name any image, and its RUN has the daemon's network.
			return m.forbids("build.dockerfile, which could reach any host and image")
		case s.Key == "permissions.webhook":
			return m.CheckHost(HostOfURL(value))
		case s.Key == "protect.lift" && len(m.Forced.Protect.Add) > 0:
			return m.forbids("lifting the protection of " + s.Value)
		}
	}
	return nil
}

// checkCopies counts what is copied in for a declared agent as read.
func (m Managed) checkCopies(agent Agent, home string) error {
	for _, name := range agent.Copy {
		path, err := (&paths{home: home}).resolve(name, home)
		if err == nil {
			err = m.CheckRoot(path, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// capsHosts reports whether the policy leaves out hosts that it does not name.
func (m Managed) capsHosts() bool { return m.Ceiling.Hosts != nil || m.Forced.Network.Off }

// CheckHost refuses a host that is above the ceiling, or that policy denies.
func (m Managed) CheckHost(host HostPattern) error {
	if m.Forced.Network.Off || slices.ContainsFunc(m.Forced.Network.Deny, func(denied HostPattern) bool { return denied.Denies(host) }) {
		return m.forbids("host " + host.String())
	}
	return m.checkCeilingHost(host)
}

func (m Managed) checkCeilingHost(host HostPattern) error {
	under := func(port uint16) bool {
		host := host
		host.Port = port
		return slices.ContainsFunc(m.Ceiling.Hosts, func(allowed HostPattern) bool { return allowed.covers(host) })
	}
	if m.Ceiling.Hosts == nil || under(host.Port) || host.Port == 0 && under(80) && under(443) {
		return nil
	}
	return refusal(m.path, "host "+host.String(), m.Ceiling.Hosts)
}

// CheckRoot refuses a resolved path that is above the ceiling, or that policy hides.
func (m Managed) CheckRoot(path string, writable bool) error {
	c := m.Ceiling
	switch {
	case fspath.Covered(path, m.Forced.HideRoots):
		return m.forbids("showing " + oneLine(path))
	case fspath.WithinAny(path, c.WritableRoots):
		return nil
	case writable && c.WritableRoots != nil:
		return refusal(m.path, "writing to "+oneLine(path), c.WritableRoots)
	case c.ReadableRoots != nil && !fspath.WithinAny(path, c.ReadableRoots):
		return refusal(m.path, "reading "+oneLine(path), slices.Concat(c.ReadableRoots, c.WritableRoots))
	}
	return nil
}

// CheckEngine refuses an engine that is above the ceiling. Call it for the one
// that auto picks.
func (m Managed) CheckEngine(engine string) error {
	allowed := m.Ceiling.Engines
	if allowed == nil && m.needsBox() {
		allowed = []string{"native", "docker", "kubernetes"}
	}
	if allowed != nil && !slices.Contains(allowed, engine) {
		return refusal(m.path, "engine "+engine, allowed)
	}
	return nil
}

// needsBox reports whether the host engine, which makes no box, would get past the policy.
func (m Managed) needsBox() bool {
	return !reflect.ValueOf(m.Ceiling).IsZero() || slices.ContainsFunc(m.settings, func(s *Setting) bool {
		return !strings.HasPrefix(s.Key, "permissions.")
	})
}

// CheckImage refuses an image that is above the ceiling. Call it for the one
// that the engine picks.
func (m Managed) CheckImage(image string) error {
	if image == "devcontainer" && m.capsHosts() && !slices.Contains(m.Ceiling.Images, image) {
		return m.forbids("a dev container, whose build has the project's files and could reach any host")
	}
	matches := func(glob string) bool { return doublestar.MatchUnvalidated(glob, image) }
	if m.Ceiling.Images != nil && !slices.ContainsFunc(m.Ceiling.Images, matches) {
		return refusal(m.path, "image "+oneLine(image), m.Ceiling.Images)
	}
	return nil
}

// forbids is the refusal for which the policy has no list to stay within.
func (m Managed) forbids(what string) error { return refusal[string](m.path, what, nil) }

func refusal[T any](policy, what string, allowed []T) error {
	fix := "ask this machine's administrator"
	if len(allowed) > 0 {
		fix = fmt.Sprintf("stay within %v, or %s", allowed, fix)
	}
	return withFix(fmt.Sprintf("managed policy (%s) does not allow %s", policy, what), fix)
}
