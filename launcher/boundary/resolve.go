package boundary

import (
	"cmp"
	"os"
	"path/filepath"

	"agentbox/launcher/fspath"
)

// resolver is fspath.Resolve that remembers folders, so that paths with a common start cost less.
type resolver map[string]string

func (r resolver) resolve(path string) string {
	parent := filepath.Dir(path)
	if known, ok := r[path]; ok || parent == path {
		return cmp.Or(known, path)
	}
	target := filepath.Join(r.resolve(parent), filepath.Base(path))
	if _, err := os.Readlink(target); err == nil {
		target = fspath.Resolve(target)
	}
	r[path] = target
	return target
}
