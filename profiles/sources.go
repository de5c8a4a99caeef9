package profiles

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

// The project's files. The local one is for a single checkout, and wins.
const (
	ProjectFile = ".agentbox.yaml"
	LocalFile   = ".agentbox.local.yaml"
)

//go:embed builtin/*.yaml
var builtIn embed.FS

func builtInNames() []string { return []string{"default", "strict", "offline", "readonly", "ci"} }

// sources reads every layer of one run, each at most once.
type sources struct {
	dirs      Dirs
	workspace string
	// top is the folder of the outermost repository, or else the workspace.
	top string

	base, user *layer
	project    []*layer
	// caller has a file named with --profile, the variables and the flags.
	caller []*layer

	named    map[string]*layer
	opened   []*layer
	problems []error
}

func readSources(dirs Dirs, workspace string, flags Flags) *sources {
	s := &sources{dirs: dirs, workspace: workspace, named: map[string]*layer{}}
	s.base = s.builtIn("base")
	s.user = s.optionalFile(LayerUser, filepath.Join(dirs.Config, "config.yaml"))
	s.readProject()
	s.readCaller(flags)
	return s
}

func (s *sources) err() error {
	problems := slices.Clone(s.problems)
	for _, l := range s.opened {
		problems = append(problems, l.err())
	}
	return errors.Join(problems...)
}

func (s *sources) newLayer(kind Layer, source, dir string) *layer {
	l := &layer{}
	l.origin = Origin{Layer: kind, Source: source}
	l.paths = paths{home: s.dirs.Home, dir: dir, content: s.workspace}
	if kind == LayerProject {
		l.content = dir
	}
	s.opened = append(s.opened, l)
	return l
}

func (s *sources) builtIn(name string) *layer {
	l := s.newLayer(LayerBuiltIn, name, s.workspace)
	data, _ := builtIn.ReadFile("builtin/" + name + ".yaml") // A missing one is reported as empty.
	l.parseProfile(data)
	return l
}

// file returns nil when there is none at path.
func (s *sources) file(kind Layer, path string) *layer {
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	l := s.newLayer(kind, path, filepath.Dir(path))
	if err != nil {
		l.problems = append(l.problems, l.origin.wrap(err))
	} else {
		l.parseProfile(data)
	}
	return l
}

// optionalFile is file for a name that agentbox looks for by itself.
func (s *sources) optionalFile(kind Layer, path string) *layer {
	l := s.file(kind, path)
	if l == nil {
		if err := checkMisnamed(path); err != nil {
			s.problems = append(s.problems, err)
		}
	}
	return l
}

// checkMisnamed keeps protections from being lost to a file's extension.
func checkMisnamed(path string) error {
	misnamed := strings.TrimSuffix(path, ".yaml") + ".yml"
	if !fspath.Taken(misnamed) {
		return nil
	}
	return withFix(oneLine(misnamed)+": this name is not read", "rename it to "+filepath.Base(path))
}

// readProject reads from the outermost repository's folder down to the
// workspace. A nearer file or .git does not end the search, or a box could
// shed the restrictions above its workspace by planting one.
func (s *sources) readProject() {
	var dirs []string
	depth := 1
	for dir := s.workspace; dir != "/"; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if fspath.Taken(filepath.Join(dir, ".git")) {
			depth = len(dirs)
		}
	}
	dirs = append(dirs, "/")[:depth]
	s.top = dirs[depth-1]
	for _, dir := range slices.Backward(dirs) {
		for _, name := range []string{ProjectFile, LocalFile} {
			if l := s.optionalFile(LayerProject, filepath.Join(dir, name)); l != nil {
				s.project = append(s.project, l)
			}
		}
	}
}

// profile returns the layers of a named profile, weakest first.
func (s *sources) profile(name string, namedAt Origin) []*layer {
	var chain []*layer
	var names []string
	for name != "" {
		if names = append(names, name); slices.Index(names, name) < len(names)-1 {
			s.reportOnce(namedAt.wrap(withFix("extends: the profiles form a cycle: "+strings.Join(names, " -> "), "make one of them extend a built-in profile")))
			return nil
		}
		l := s.namedLayer(name)
		if l == nil {
			s.reportOnce(namedAt.wrap(withFix("there is no profile "+excerpt(name), suggest(name, profileNames(s.dirs)))))
			return nil
		}
		chain = append(chain, l)
		if name, namedAt = l.extends, l.extendsAt; name == "" && l.origin.Layer != LayerBuiltIn {
			name = "default"
		}
	}
	slices.Reverse(chain)
	return chain
}

func (s *sources) reportOnce(problem error) {
	if !slices.ContainsFunc(s.problems, func(known error) bool { return known.Error() == problem.Error() }) {
		s.problems = append(s.problems, problem)
	}
}

func (s *sources) namedLayer(name string) *layer {
	if l, ok := s.named[name]; ok {
		return l
	}
	l := s.optionalFile(LayerUser, userProfilePath(s.dirs, name))
	if slices.Contains(builtInNames(), name) {
		if l != nil {
			s.problems = append(s.problems, l.origin.wrap(withFix("a built-in profile has this name", fmt.Sprintf("rename the file, and write `extends: %s` in it", name))))
		}
		l = s.builtIn(name)
	}
	s.named[name] = l
	return l
}

func userProfilePath(dirs Dirs, name string) string {
	return filepath.Join(dirs.Config, "profiles", name+".yaml")
}

func profileNames(dirs Dirs) []string {
	names := builtInNames()
	entries, _ := os.ReadDir(filepath.Join(dirs.Config, "profiles")) // Most users have no such folder.
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".yaml"); ok && isName(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// stack merges the user's layers and upper, on the profile that the strongest
// of them names.
func (s *sources) stack(upper ...[]*layer) (name string, settings []*Setting) {
	var user []*layer
	if s.user != nil {
		user = []*layer{s.user}
	}
	above := slices.Concat(upper...)
	name, namedAt := "default", Origin{}
	for _, l := range slices.Concat(user, above) {
		if l.extends != "" {
			name, namedAt = l.extends, l.extendsAt
		}
	}
	// The user's config.yaml lies on the built-in profile, and under a profile of their own.
	chain := s.profile(name, namedAt)
	own := slices.IndexFunc(chain, func(l *layer) bool { return l.origin.Layer != LayerBuiltIn })
	if own < 0 {
		own = len(chain)
	}
	return name, merge(slices.Concat([]*layer{s.base}, chain[:own], user, chain[own:], above))
}
