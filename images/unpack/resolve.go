package unpack

import (
	"os"
	"path"
	"syscall"

	"agentbox/launcher/fspath"
)

// Resolve follows the links in name as a process whose root directory is root
// would: neither an absolute link nor ".." gets above it. The result is
// relative to root, and need not exist.
func Resolve(root *os.Root, name string) (string, error) {
	if len(name) > 4096 {
		return "", syscall.ENAMETOOLONG
	}
	resolved, err := fspath.Follow(name, func(link string) (string, error) { return root.Readlink("." + link) })
	if err != nil {
		return "", err
	}
	return path.Clean("." + resolved), nil
}
