package boundary

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"agentbox/launcher/fspath"
)

func (f *Facts) measureMounts() error {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	sockets := []string{"/run/docker.sock", "/var/run/docker.sock"}
	contained := !f.shares("pid")
	for _, info := range inView(table) {
		m := mountOf(info)
		m.HasSystem = contained && m.looksLikeSystem()
		f.Mounts = append(f.Mounts, m)
		if isEngineSocketName(m.Root) || isEngineSocketName(m.Point) {
			sockets = append(sockets, m.Point)
		}
	}
	f.EngineSockets = existingSockets(sockets)
	return nil
}

// inView leaves out the mounts that others cover.
func inView(table []*mountinfo.Info) []*mountinfo.Info {
	type place struct {
		parent int
		point  string
	}
	byID, taken := make(map[int]*mountinfo.Info, len(table)), make(map[place]bool, len(table))
	for _, m := range table {
		// A process keeps its root when something is mounted over it.
		byID[m.ID], taken[place{m.Parent, m.Mountpoint}] = m, m.Mountpoint != "/"
	}
	return slices.DeleteFunc(table, func(m *mountinfo.Info) bool {
		if taken[place{m.ID, m.Mountpoint}] {
			return true
		}
		for ; byID[m.Parent] != nil && m.Parent != m.ID; m = byID[m.Parent] {
			if m.Mountpoint == "/" {
				return true
			}
			for above := path.Dir(m.Mountpoint); len(above) > 1; above = path.Dir(above) {
				if taken[place{m.Parent, above}] {
					return true
				}
			}
		}
		return false
	})
}

func mountOf(info *mountinfo.Info) Mount {
	return Mount{
		Point: info.Mountpoint, Root: info.Root, Type: info.FSType, Source: info.Source,
		Device: [2]int{info.Major, info.Minor}, Writable: strings.HasPrefix(info.Options, "rw"),
	}
}

func (m Mount) looksLikeSystem() bool {
	return !m.isKernelView() && m.isWholeDisk() && m.holds("etc/passwd") && m.holds("proc") && m.holds("dev")
}

func (m Mount) holds(name string) bool { return fspath.Exists(m.Point + "/" + name) }

// lookIntoMounts searches the top of each mount for a home directory, a system
// and an engine's socket. A host is spared this: its network mounts may hang.
func (f *Facts) lookIntoMounts() {
	sockets := append(usualSockets(os.Getenv("HOME")), f.EngineSockets...)
	for i, m := range f.Mounts {
		if m.isKernelView() || m.Point == "/" {
			continue
		}
		if !m.holds(".") {
			// bubblewrap cannot make read-only what it cannot reach, and need not.
			f.Mounts[i].Writable = m.Writable && (f.Capabilities != 0 || fspath.Exists(m.Point))
			continue
		}
		sockets = append(sockets, socketsIn(m.Point)...)
		f.Mounts[i].HasSystem = m.looksLikeSystem()
		// On a partition of its own, a home's path does not give it away.
		f.Mounts[i].HasHome = m.holds(".ssh") || strings.Count(m.Root, "/") == 1 && (m.holds(".bashrc") || m.holds(".zshrc"))
	}
	f.EngineSockets = existingSockets(sockets)
	f.ForeignSockets = slices.DeleteFunc(findForeignSockets(f.Mounts), func(path string) bool { return slices.Contains(f.EngineSockets, path) })
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(socket)
	}
	f.NoUnixSockets = errors.Is(err, unix.EPERM)
}

// hasRootOfInit reports whether process 1 lives in the same root as this one.
// It does not when a container was given its host's processes.
func (f *Facts) hasRootOfInit() bool {
	table, err := os.Open("/proc/1/mountinfo")
	if err != nil {
		return true // hidepid: other users' processes are out of view anyway.
	}
	defer func() { _ = table.Close() }()
	roots, _ := mountinfo.GetMountsFromReader(table, mountinfo.SingleEntryFilter("/"))
	root, _ := f.rootMount()
	return len(roots) > 0 && mountOf(roots[0]).Device == root.Device && roots[0].Root == root.Root
}
