package profiles

import (
	"path/filepath"
	"strings"

	"agentbox/launcher/fspath"
)

// Move makes a profile that was loaded in one checkout of a project apply to
// another. What it hides stays hidden in both.
func (r *Resolved) Move(from, to string) {
	moved := func(path string) string {
		if !fspath.Within(path, from) {
			return path
		}
		return filepath.Join(to, strings.TrimPrefix(path, from))
	}
	r.Workspace = moved(r.Workspace)
	for i, root := range r.PrivateRoots {
		r.PrivateRoots[i] = moved(root)
	}
	for _, roots := range [][]string{r.WritableRoots, r.SharedRoots, r.ReadableRoots} {
		for i, root := range roots {
			if fspath.Taken(moved(root)) {
				roots[i] = moved(root)
			}
		}
	}
	for _, pattern := range r.HideRoots {
		if fspath.Within(pattern, fspath.EscapeGlob(from)) {
			r.HideRoots = append(r.HideRoots, fspath.EscapeGlob(to)+strings.TrimPrefix(pattern, fspath.EscapeGlob(from)))
		} else if _, rest, anyDepth := strings.Cut(pattern, "/**/"); anyDepth && fspath.Within(fspath.EscapeGlob(from), strings.TrimSuffix(pattern, "/**/"+rest)) {
			r.HideRoots = append(r.HideRoots, fspath.EscapeGlob(to)+"/**/"+rest)
		}
	}
}
