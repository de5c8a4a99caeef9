package profiles

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// Resolved is the Profile of a run, with what it was made from.
type Resolved struct {
	// Profile is left out of JSON because Env can hold secrets. Settings does not.
	Profile `json:"-"`
	// Workspace is the working directory, with symbolic links resolved.
	Workspace string `json:"workspace"`
	// Settings are the values in force, in the order of Profile's fields.
	Settings []*Setting `json:"settings"`
	Trust    Trust      `json:"trust"`
	Managed  Managed    `json:"managed"`

	home string
	// own has the settings without the project's files, if there are any.
	own []*Setting
}

// Load merges every layer for a run in cwd. It refuses a project that widens
// the result without trust, and whatever is above the managed ceiling.
func Load(dirs Dirs, cwd string, flags Flags) (*Resolved, error) {
	resolved, err := Inspect(dirs, cwd, flags)
	if err != nil {
		return nil, err
	}
	if err := resolved.Check(); err != nil {
		return nil, err
	}
	return resolved, nil
}

// Inspect merges the layers as Load does, for showing them. Nothing may be run
// from its result unless Check passes.
func Inspect(dirs Dirs, cwd string, flags Flags) (*Resolved, error) {
	return inspect(dirs, cwd, flags, ManagedFile)
}

func inspect(dirs Dirs, cwd string, flags Flags, managedFile string) (*Resolved, error) {
	workspace, err := filepath.Abs(cwd)
	if err == nil {
		workspace, err = filepath.EvalSymlinks(workspace)
	}
	if err != nil {
		return nil, withFix("cannot find the workspace: "+err.Error(), "change to the project's folder")
	}
	managed, managedErr := readManaged(managedFile, dirs.Home, workspace)
	s := readSources(dirs, workspace, flags)
	name, settings := s.stack(s.project, s.caller)
	r := &Resolved{Workspace: workspace, Managed: managed, home: dirs.Home}
	if len(s.project) > 0 {
		_, r.own = s.stack(s.caller)
		settings = keepDisabledModes(r.own, settings)
	}
	r.Trust, err = s.judgeProject(r.own, settings)
	if err := errors.Join(managedErr, s.err(), err); err != nil {
		return nil, err
	}
	if settings, err = s.checkLinks(r.own, settings); err != nil {
		return nil, err
	}
	r.Settings = managed.impose(settings)
	slices.SortStableFunc(r.Settings, func(a, b *Setting) int { return slices.Compare(a.key.index, b.key.index) })
	r.Profile = profileOf(r.Settings)
	r.Name = name
	return r, nil
}

// keepDisabledModes stops a project, even a trusted one, from getting bypass
// back by extending another profile.
func keepDisabledModes(own, settings []*Setting) []*Setting {
	disabled := slices.DeleteFunc(slices.Clone(own), func(s *Setting) bool { return s.key.format() != "disable" })
	if len(disabled) == 0 {
		return settings
	}
	return merge([]*layer{{settings: settings}, {settings: disabled}})
}

// Check returns every reason why a run with these settings is refused.
func (r *Resolved) Check() error {
	return errors.Join(r.Managed.check(r), r.Trust.Err(), r.checkRoots(), r.checkCommands())
}

// WithoutProject is the Profile as it would be without the project's files.
func (r *Resolved) WithoutProject() Profile {
	if r.own == nil {
		return r.Profile
	}
	return profileOf(r.own)
}

// TrustedPermissions is for the guard outside a box, where no run is there to
// refuse: until the project is trusted, only its restrictions count.
func (r *Resolved) TrustedPermissions() Permissions {
	if len(r.Trust.Pending) == 0 {
		return r.Permissions
	}
	restrictions := slices.DeleteFunc(slices.Clone(r.Settings), func(s *Setting) bool {
		return s.key.tightens() != tightensMore && s.key.format() != "disable"
	})
	return profileOf(merge([]*layer{{settings: r.own}, {settings: restrictions}})).Permissions
}

// Origin says where a key such as "limits.memory" got its value. For a list it
// is the last entry's, and for a key that is not set it is the zero Origin.
func (r *Resolved) Origin(key string) Origin {
	for _, s := range slices.Backward(r.Settings) {
		if s.Key == key {
			return s.Origin
		}
	}
	return Origin{}
}

// Variables gives the values of Env. A bare NAME takes the caller's, if there is one.
func (r *Resolved) Variables(callers map[string]string) map[string]string {
	variables := map[string]string{}
	for _, entry := range r.Env {
		name, value, given := strings.Cut(entry, "=")
		if !given {
			value, given = callers[name]
		}
		if given {
			variables[name] = value
		}
	}
	return variables
}

// BoxWritable lists the folders whose content may be a box's doing. A read-only
// workspace counts, as another run may have written it.
func (r *Resolved) BoxWritable() []string {
	return slices.Concat([]string{r.Workspace}, r.WritableRoots, r.SharedRoots)
}

// FromCaller reports whether the value of the variable name in Env comes from
// the caller's environment or command line, and so may be a secret.
func (r *Resolved) FromCaller(name string) bool {
	return slices.ContainsFunc(r.Settings, func(s *Setting) bool {
		return s.Key == "env" && s.entry == name && (s.Origin.Layer == LayerFlag || !strings.Contains(s.value.String(), "="))
	})
}
