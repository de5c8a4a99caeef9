package boundary

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"agentbox/launcher/plan"
)

const (
	// maxDirEntries bounds the search in one mounted directory.
	maxDirEntries = 1024
	// overflowUID is how a user namespace shows an owner that it does not map, such as the host's root.
	overflowUID = 65534
)

// findForeignSockets lists the sockets that a bind mount brings in, by file type. An engine can listen
// under any name, and only a request would identify it, which a measurement must not send.
func findForeignSockets(mounts []Mount) (sockets []string) {
	for _, m := range mounts {
		if m.isKernelView() || m.Point == "/" || m.Root == "/" || m.Point == plan.LinkSocket {
			continue
		}
		switch info, err := os.Stat(m.Point); {
		case err != nil:
		case info.Mode().Type() == fs.ModeSocket:
			sockets = append(sockets, m.Point)
		case info.IsDir():
			sockets = append(sockets, listDaemonSockets(m)...)
		}
	}
	return sockets
}

// listDaemonSockets lists the sockets at the top of a mounted directory that an engine could have made:
// root's, or any on tmpfs, where rootless engines listen. A project's own server leaves neither kind.
func listDaemonSockets(m Mount) (sockets []string) {
	dir, err := os.Open(m.Point)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(maxDirEntries)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSocket {
			continue
		}
		var stat syscall.Stat_t
		socket := path.Join(m.Point, entry.Name())
		if syscall.Lstat(socket, &stat) == nil && (stat.Uid == 0 || stat.Uid == overflowUID || m.Type == "tmpfs") && !slices.Contains(listBoundSockets(), socket) {
			sockets = append(sockets, socket)
		}
	}
	return sockets
}
