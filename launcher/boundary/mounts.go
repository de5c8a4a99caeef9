package boundary

import (
	"path"
	"slices"
	"strings"
)

func (f Facts) rootMount() (Mount, bool) {
	for _, m := range slices.Backward(f.Mounts) {
		if m.Point == "/" {
			return m, true
		}
	}
	return Mount{}, false
}

// seesHostReadOnly recognises the sandboxes that keep the host's root and take
// away the right to write to it.
func (f Facts) seesHostReadOnly() bool {
	root, mounted := f.rootMount()
	return mounted && !root.isOwnRoot() && !root.Writable
}

// exposures lists the mounts that hand over the host's root, one of its system
// folders or a home directory.
func (f Facts) exposures() []string {
	var reasons []string
	onlyWritable := f.seesHostReadOnly()
	for _, m := range f.Mounts {
		switch {
		case m.isKernelView() || onlyWritable && !m.Writable:
		case m.Point == "/":
			if !m.isOwnRoot() {
				reasons = append(reasons, "its root file system is the host's, and writable")
			}
		case m.isHostRoot():
			reasons = append(reasons, m.hostRootReason())
		case m.isHome():
			reasons = append(reasons, "it holds a home directory of the host's at "+m.Point)
		case m.Writable && m.Root != "/" && m.Type != "tmpfs" && isSystemDir(m.Root):
			reasons = append(reasons, "it can write to the host's "+m.Root+" at "+m.Point)
		}
	}
	return reasons
}

func (m Mount) hostRootReason() string { return "it holds the host's root at " + m.Point }

// isSystemDir reports whether writing to dir means owning the machine.
func isSystemDir(dir string) bool {
	switch dir {
	case "/", "/bin", "/boot", "/etc", "/lib", "/lib64", "/run", "/sbin", "/var", "/var/lib",
		"/usr", "/usr/bin", "/usr/lib", "/usr/sbin", "/usr/local", "/usr/local/bin":
		return true
	}
	return false
}

// isKernelView reports whether the mount shows the kernel's state, not files.
func (m Mount) isKernelView() bool {
	switch m.Type {
	case "proc", "sysfs", "cgroup", "cgroup2", "devpts", "devtmpfs", "mqueue", "autofs", "nsfs":
		return true
	}
	return false
}

// isWholeDisk reports whether the mount is what a machine could boot from, as
// opposed to a folder that was picked out of it.
func (m Mount) isWholeDisk() bool {
	switch m.Type {
	case "btrfs":
		// Systems live in subvolumes such as /@, /root and /@/.snapshots/1/snapshot.
		return strings.Count(m.Root, "/") == 1 || path.Base(m.Root) == "snapshot"
	case "zfs":
		// Engines name a container's dataset by a long id.
		return m.Root == "/" && len(path.Base(m.Source)) < 64
	}
	return m.Root == "/" || strings.Contains(m.Root, "/ostree/deploy/") && !strings.Contains(m.Root, "/var")
}

// isOwnRoot reports whether the mount, being at /, was made for a container.
func (m Mount) isOwnRoot() bool {
	switch m.Type {
	case "overlay", "fuse.fuse-overlayfs", "fuse-overlayfs", "tmpfs", "9p", "virtiofs":
		return m.Source != "composefs" // Image-based systems boot from that overlay.
	}
	return !m.isWholeDisk()
}

func (m Mount) isHostRoot() bool { return m.Point != "/" && m.HasSystem && m.isWholeDisk() }

func (m Mount) isHome() bool {
	if m.isEngineStorage() || m.Type == "tmpfs" {
		return false
	}
	if m.HasHome {
		return true
	}
	// Docker Desktop gives the shared folder as the source.
	if strings.HasSuffix(m.Source, "/Users") {
		return strings.Count(m.Root, "/") == 1
	}
	return m.Root == "/root" || isHomesDir(m.Root) || isHomesDir(path.Dir(m.Root))
}

func isHomesDir(dir string) bool {
	return slices.Contains([]string{"/home", "/@home", "/var/home", "/Users", "/host_mnt/Users"}, dir)
}

// isEngineStorage recognises volumes and a box's private home. They may look
// like a home directory, but nobody logs in to them.
func (m Mount) isEngineStorage() bool {
	return slices.ContainsFunc([]string{"/volumes/", "/agentbox/projects/", "/agentbox/runs/"}, func(part string) bool {
		return strings.Contains(m.Root, part)
	})
}
