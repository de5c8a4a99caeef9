package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
)

// ManagedFile is the machine's policy. Nothing can point agentbox at another.
const ManagedFile = "/etc/agentbox/managed.yaml"

// Managed is the policy that caps every layer. The zero value caps nothing.
type Managed struct {
	// Boundary declares this machine a boundary of that kind.
	Boundary string  `json:"boundary,omitempty" enum:"virtual-machine"`
	Ceiling  Ceiling `json:"ceiling,omitzero"`
	// Forced has the restrictions that every run gets.
	Forced Profile `json:"-"`

	path     string
	settings []*Setting
}

// Ceiling is the most that any layer may ask for. A list that is left out (nil)
// sets no ceiling, and an empty one allows nothing.
type Ceiling struct {
	// Hosts covers allowed hosts, credentials, the model API, git remotes and the webhook.
	Hosts []HostPattern `json:"hosts,omitzero"`
	// HostPorts counts as empty when hosts are capped and it is not set: a port can lead to a proxy.
	HostPorts []uint16 `json:"hostPorts,omitzero"`
	// WritableRoots covers the workspace too.
	WritableRoots []string `json:"writableRoots,omitzero" as:"path"`
	// SharedRoots applies in addition to WritableRoots. It counts as empty when the policy
	// hides or protects paths and it is not set: neither applies within a shared root.
	SharedRoots []string `json:"sharedRoots,omitzero" as:"path"`
	// ReadableRoots is what may be read besides WritableRoots.
	ReadableRoots []string `json:"readableRoots,omitzero" as:"path"`
	// Images holds names and doublestar globs. It must name devcontainer for that to be used when hosts are capped.
	Images []string `json:"images,omitzero" as:"relativeGlob"`
	// Engines must name host for it to be used under a policy that needs a box.
	Engines []string `json:"engines,omitzero" enum:"native,docker,kubernetes,host"`
}

// LoadManaged reads the machine's policy, for commands that load no Profile.
// A policy that exists and cannot be read is an error.
func LoadManaged() (Managed, error) { return readManaged(ManagedFile, os.Getenv("HOME"), "/") }

func readManaged(path, home, workspace string) (Managed, error) {
	m := Managed{path: path}
	l := &layer{}
	l.origin = Origin{Layer: LayerManaged, Source: path}
	l.paths = paths{home: home, dir: "/etc/agentbox", content: workspace}
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, checkMisnamed(path)
	}
	if err != nil {
		return Managed{}, fmt.Errorf("managed policy %w", l.origin.wrap(err))
	}
	l.parseFile(data, reflect.ValueOf(&m).Elem())
	for _, s := range l.settings {
		if rule := s.key.tightens(); rule == "" || rule == tightensFewer {
			l.problems = append(l.problems, s.Origin.wrap(withFix(s.Key+": managed policy only restricts, and this key grants", "set the most that users may ask for under `ceiling`")))
		}
	}
	if err := l.err(); err != nil {
		return Managed{}, err
	}
	m.settings = merge([]*layer{l})
	m.Forced = profileOf(m.settings)
	if m.capsHosts() && m.Ceiling.HostPorts == nil {
		m.Ceiling.HostPorts = []uint16{}
	}
	if len(m.Forced.HideRoots)+len(m.Forced.Protect.Add) > 0 && m.Ceiling.SharedRoots == nil {
		m.Ceiling.SharedRoots = []string{}
	}
	return m, nil
}

// impose adds each forced setting that would not widen the run, and leaves out the
// hosts of built-in profiles that are above the ceiling.
func (m Managed) impose(settings []*Setting) []*Setting {
	if m.Ceiling.Hosts != nil {
		settings = slices.DeleteFunc(settings, func(s *Setting) bool {
			route, ok := s.value.Interface().(Route)
			return ok && s.Origin.Layer == LayerBuiltIn && m.CheckHost(route.Host) != nil
		})
	}
	if len(m.settings) == 0 {
		return settings
	}
	current := bySlot(settings)
	var forced []*Setting
	for _, s := range m.settings {
		if old := current[s.slot()]; !widens(s.key, current.value(s.slot()), s.value, "/") {
			forced = append(forced, s)
		} else if old != nil && old.Origin.Layer == LayerBuiltIn && s.key.tightens() == tightensLower {
			// A built-in limit is best effort, and must not excuse a run from the managed one.
			forced = append(forced, newSetting(old.key, old.value, s.Origin))
		}
	}
	return merge([]*layer{{settings: settings}, {settings: forced}})
}
