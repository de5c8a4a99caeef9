package policy

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"agentbox/launcher/pkg/safefs"
)

// Tree is a directory with its listing.
type Tree struct {
	Path string
	Scan *safefs.Scan
}

// Find lists what is hidden now, sorted by path: in the trees, and wherever hideRoots or a link names a path.
func (h *Hiding) Find(trees []Tree) (found []Hidden) {
	add := func(root, file string, stat safefs.Stat) {
		if hidden, isHidden := h.classify(root, file, stat, sync.OnceValue(func() []byte { return readSmallFile(file) })); isHidden && stat.Kind() != 0 {
			found = append(found, hidden)
		}
	}
	for _, pattern := range h.Globs {
		if file, literal := FixedPart(pattern); literal {
			if resolved, err := filepath.EvalSymlinks(path.Dir(file)); err == nil {
				file = path.Join(resolved, path.Base(file))
				add("", file, statPath(file))
			}
		}
	}
	for _, tree := range trees {
		for _, dir := range tree.Scan.Dirs {
			within := path.Join(tree.Path, dir.Path)
			if dir.Unread == safefs.Locked || dir.Unread == safefs.TooDeep {
				found = append(found, Hidden{Path: safefs.Path(within), IsDirectory: true, Reason: "it cannot be searched for secrets"})
			}
			for _, entry := range dir.Entries {
				if findSecretGroup(within, entry.Name) != nil || h.matchGlobs(within, entry.Name) {
					add(tree.Path, within+"/"+entry.Name, statPath(within+"/"+entry.Name))
				}
			}
		}
	}
	for i := 0; i < len(h.Aliases); i++ {
		file := string(h.Aliases[i].Path)
		add("", file, statPath(file))
	}
	if slices.ContainsFunc(found, func(hidden Hidden) bool { return !hidden.IsDirectory && statPath(string(hidden.Path)).Links > 1 }) {
		for _, tree := range trees {
			for name := range safefs.Locate(tree.Scan, h.ids) {
				add(tree.Path, path.Join(tree.Path, name), statPath(path.Join(tree.Path, name)))
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Hidden) int { return cmp.Compare(a.Path, b.Path) })
	return slices.CompactFunc(found, func(a, b Hidden) bool { return a.Path == b.Path })
}

// FixedPart returns the path that all of a pattern's matches lie in, and whether that is the whole pattern.
func FixedPart(pattern string) (fixed string, whole bool) {
	var plain []byte
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '*', '?', '[', '{':
			return path.Dir(string(plain)), false
		case '\\':
			i = min(i+1, len(pattern)-1)
		}
		plain = append(plain, pattern[i])
	}
	return string(plain), true
}
