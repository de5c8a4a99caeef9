package profiles

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

// checkLinks deals with symbolic links that a box could have planted. In the
// project's files they do no harm, because trust is given to the target. Other
// layers need no trust, so their paths must not depend on such a link. own has
// the settings without the project's, which could hide one by repeating it.
func (s *sources) checkLinks(own, settings []*Setting) ([]*Setting, error) {
	exposed := []string{s.workspace}
	// A repository around the home is no project that a box has worked in.
	if home, err := filepath.EvalSymlinks(s.dirs.Home); s.top != s.workspace && err == nil && !fspath.Within(home, s.top) {
		exposed[0] = s.top
	}
	exposed = append(exposed, listWritableRoots(settings)...)
	planted := func(setting *Setting) (string, bool) {
		for _, link := range setting.links {
			if setting.Origin.Layer != LayerProject && fspath.WithinAny(link, exposed) {
				return link, true
			}
		}
		return "", false
	}
	for _, setting := range slices.Concat(own, settings) {
		if link, ok := planted(setting); ok && setting.key.tightens() != tightensMore {
			return nil, setting.Origin.wrap(withFix(
				fmt.Sprintf("%s: %s is a symbolic link that a box can change, and it leads to %s", setting.Key, oneLine(link), setting.Value),
				"if that is what you mean, name the real path"))
		}
	}
	// Behind a link that leaves the project, there is no copy to keep apart.
	return slices.DeleteFunc(settings, func(setting *Setting) bool {
		_, ok := planted(setting)
		return ok && setting.key.format() == "private" && !fspath.WithinAny(setting.value.String(), exposed)
	}), nil
}

func (s *Setting) isWritableRoot() bool { return s.Key == "writableRoots" || s.Key == "sharedRoots" }

// listWritableRoots returns the values of writableRoots and sharedRoots in settings.
func listWritableRoots(settings []*Setting) (roots []string) {
	for _, s := range settings {
		if s.isWritableRoot() {
			roots = append(roots, s.value.String())
		}
	}
	return roots
}

func (r *Resolved) checkRoots() error {
	var problems []error
	for _, s := range r.Settings {
		if s.key.format() != "root" {
			continue
		}
		if _, err := os.Stat(s.value.String()); err != nil {
			cause := fmt.Sprintf("%s: %s: %v", s.Key, s.Value, errors.Unwrap(err))
			problems = append(problems, s.Origin.wrap(withFix(cause, "create it, or correct the path; a root is one path and no glob")))
		}
	}
	return errors.Join(problems...)
}

// checkCommands refuses a credential's command that names a file which a box
// can rewrite, since the command runs on the host.
func (r *Resolved) checkCommands() error {
	writable := r.BoxWritable()
	var problems []error
	for _, s := range r.Settings {
		if s.Origin.Layer == LayerBuiltIn {
			continue
		}
		for _, credential := range nested[Credential](s.value) {
			if word, ok := changeableWord(credential.Command, writable); ok {
				cause := fmt.Sprintf("%s: the command runs on the host, and a box may be able to change %s", s.Key, excerpt(word))
				problems = append(problems, s.Origin.wrap(withFix(cause, "use a program on PATH, or a whole path outside the workspace and the writable roots")))
			}
		}
	}
	return errors.Join(problems...)
}

func changeableWord(command, writable []string) (string, bool) {
	for i, word := range command {
		if !filepath.IsAbs(word) {
			if i == 0 && strings.Contains(word, "/") {
				return word, true
			}
			continue
		}
		var way paths
		target, _ := way.follow(word) // A loop has recorded its links, and cannot run.
		if slices.ContainsFunc(append(way.links, target), func(path string) bool { return fspath.WithinAny(path, writable) }) {
			return word, true
		}
	}
	return "", false
}
