package policy

import (
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
)

// Hiding says which of the host's files no box may read. One serves all the roots of a run. Its paths are absolute.
type Hiding struct {
	// Globs are the profile's hideRoots.
	Globs safefs.Globs `json:"globs,omitempty"`
	// Shown were given to the box by name, so a default does not hide them.
	Shown []safefs.Path `json:"shown,omitempty"`
	// Aliases are what hidden names are links to.
	Aliases []Hidden `json:"aliases,omitempty"`
	// Links lead to Aliases. A box that removed one would uncover its target for the next run.
	Links []safefs.Path `json:"links,omitempty"`

	// IsCommitted reports whether the box could get that content from git anyway.
	IsCommitted func(file string, data []byte) bool `json:"-"`
	// IsAuthored reports whether a box wrote that version of a file.
	IsAuthored func(safefs.Stat) bool `json:"-"`
	// OnAlias hears of a path that a new link has made hidden.
	OnAlias func(file string) `json:"-"`

	mutex sync.RWMutex
	// ids recognise a hidden file under another name: a hard link, or after a rename.
	ids map[safefs.ID]Hidden
}

// Hidden is a file or directory that the box has only an empty placeholder for.
type Hidden struct {
	Path        safefs.Path `json:"path"`
	IsDirectory bool        `json:"isDirectory,omitempty"`
	// ByDefault is set if --readable can show it, and Reason says why it is hidden.
	ByDefault bool   `json:"byDefault,omitempty"`
	Reason    string `json:"reason"`
}

const hideRootsReason = "hideRoots"

// matchGlobs compares names as the host's file system does.
func (h *Hiding) matchGlobs(dir, name string) bool {
	if len(h.Globs) == 0 {
		return false
	}
	globs := h.Globs
	if runtime.GOOS == "darwin" {
		globs, dir, name = strings.Split(fold(strings.Join(globs, "\x00")), "\x00"), fold(dir), fold(name)
	}
	return globs.Match(dir, name) != "" || slices.ContainsFunc(originalNames(name), func(original string) bool { return globs.Match(dir, original) != "" })
}

// IsNamed reports whether hideRoots covers file.
func (h *Hiding) IsNamed(file string) bool {
	for at := range safefs.Upwards(file) {
		if len(h.Globs) > 0 && h.matchGlobs(path.Split(at)) {
			return true
		}
	}
	return false
}

// HasSecretName reports whether file could be hidden, going by its name alone.
func (h *Hiding) HasSecretName(file string) bool {
	return findSecretGroup(path.Split(file)) != nil || h.IsNamed(file)
}

// LooksSecret reports whether file would be hidden with that content, were it the user's and not committed.
func (h *Hiding) LooksSecret(file string, data []byte) bool {
	group := findSecretGroup(path.Split(file))
	return group != nil && group.matchesContent(data) || h.IsNamed(file)
}

// IsEnvFile reports whether file is called .env, .env.local or the like.
func IsEnvFile(file string) bool {
	group := findSecretGroup(path.Split(file))
	return group != nil && group.reason == envReason
}

// IsShown reports whether file was given to the box by name.
func (h *Hiding) IsShown(file string) bool { return slices.Contains(h.Shown, safefs.Path(file)) }

// classify says why file, which lies in root, is hidden. read returns its content, or nil.
func (h *Hiding) classify(root, file string, stat safefs.Stat, read func() []byte) (Hidden, bool) {
	hidden := Hidden{Path: safefs.Path(file), IsDirectory: stat.Kind() == safefs.Directory}
	alias, isAlias := h.findAlias(file, stat)
	group := findSecretGroup(path.Split(file))
	switch {
	case h.IsNamed(file) || isAlias && !alias.ByDefault:
		hidden.Reason = hideRootsReason
	case isAlias:
		hidden.ByDefault, hidden.Reason = true, alias.Reason
	// A directory called .env is a Python environment, and a package's files are public.
	case group != nil && !hidden.IsDirectory && !safefs.InDependencies(file[len(root):]) && (stat.Kind() == safefs.Link || group.matchesContent(read())):
		hidden.ByDefault, hidden.Reason = true, group.reason
	default:
		return hidden, false
	}
	if hidden.ByDefault && (h.IsShown(file) || h.IsAuthored(stat)) {
		return hidden, false
	} else if stat.Kind() == safefs.Link {
		return hidden, h.followLink(hidden, group)
	} else if hidden.ByDefault && h.IsCommitted(file, read()) {
		return hidden, false
	}
	if stat.Kind() == safefs.File && (stat.ID.Born != 0 || stat.Links > 1) { // An inode number alone is soon used again.
		h.mutex.Lock()
		defer h.mutex.Unlock()
		if h.ids == nil {
			h.ids = map[safefs.ID]Hidden{}
		}
		h.ids[stat.ID] = hidden
	}
	return hidden, true
}

func (h *Hiding) findAlias(file string, stat safefs.Stat) (Hidden, bool) {
	h.mutex.RLock()
	defer h.mutex.RUnlock()
	for _, alias := range h.Aliases {
		if stat.Kind() != safefs.Link && (file == string(alias.Path) || alias.IsDirectory && fspath.Within(file, string(alias.Path))) {
			return alias, true
		}
	}
	known, found := h.ids[stat.ID]
	return known, found && string(known.Path) != file
}

// followLink hides what a link leads to. The link itself stays visible, so it always returns false.
func (h *Hiding) followLink(link Hidden, group *secretGroup) bool {
	var links []safefs.Path
	target, err := fspath.Follow(string(link.Path), func(name string) (string, error) {
		text, err := os.Readlink(name)
		if err == nil {
			links = append(links, safefs.Path(name))
		}
		return text, err
	})
	info, statErr := os.Stat(target)
	link.Path, link.IsDirectory = safefs.Path(target), statErr == nil && info.IsDir()
	if err != nil || link.ByDefault && (link.IsDirectory || group != nil && len(group.markers) > 0 && !group.matchesContent(readSmallFile(target))) {
		return false
	}
	h.mutex.Lock()
	isNew := !slices.Contains(h.Aliases, link)
	if isNew {
		h.Aliases = append(h.Aliases, link)
	}
	h.Links = slices.Compact(slices.Sorted(slices.Values(append(h.Links, links...))))
	h.mutex.Unlock()
	if isNew && h.OnAlias != nil {
		h.OnAlias(target)
	}
	return false
}

func (h *Hiding) isLinkToHidden(file string) bool {
	h.mutex.RLock()
	defer h.mutex.RUnlock()
	return slices.Contains(h.Links, safefs.Path(file))
}

// readSmallFile is nil for anything but a regular file of at most safefs.MaxInlineBytes.
func readSmallFile(file string) []byte {
	dir, err := safefs.Open(path.Dir(file))
	if err != nil {
		return nil
	}
	defer dir.Close()
	data, _ := dir.ReadFile(path.Base(file), safefs.MaxInlineBytes)
	return data
}

// statPath is zero for a path that has nothing at it, or a link on the way.
func statPath(file string) safefs.Stat {
	dir, err := safefs.Open(path.Dir(file))
	if err != nil {
		return safefs.Stat{}
	}
	defer dir.Close()
	stat, _ := dir.Stat(path.Base(file))
	return stat
}

// WouldHide is for a path that git has stored, which need not be on disk.
func (h *Hiding) WouldHide(root, file string) bool {
	if !h.HasSecretName(file) {
		return false
	}
	stat := statPath(file)
	if stat.Kind() == 0 {
		stat = safefs.NewStat(safefs.File, 0, 0, 0)
	}
	_, hidden := h.classify(root, file, stat, func() []byte { return readSmallFile(file) })
	return hidden
}
