package plan

import (
	"os"
	"path/filepath"
	"slices"

	"agentbox/launcher/fspath"
)

// TrustedPath lists the folders on the caller's PATH that lie in none of boxWritable.
func TrustedPath(boxWritable []string) []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		resolved, err := filepath.EvalSymlinks(dir)
		return err != nil || !filepath.IsAbs(dir) || fspath.WithinAny(dir, boxWritable) || fspath.WithinAny(resolved, boxWritable)
	})
}
