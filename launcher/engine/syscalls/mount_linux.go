package syscalls

import "golang.org/x/sys/unix"

// OpenTree appends the calls that copy the mounts at path, through no link.
// The copy is detached, and no mount made on it ever reaches the original.
func (l *List) OpenTree(path string, attributes uint64) Arg {
	tree := l.Add(unix.SYS_OPEN_TREE, l.OpenPath(Int(unix.AT_FDCWD), path, 0, unix.RESOLVE_NO_SYMLINKS), Str(""),
		Int(unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH))
	attr := &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}
	l.Add(unix.SYS_MOUNT_SETATTR, tree, Str(""), Int(unix.AT_EMPTY_PATH|unix.AT_RECURSIVE), Ptr(attr), Size(attr))
	return tree
}

// OpenPath appends a call that locates path without opening the file itself.
func (l *List) OpenPath(dir Arg, path string, flags, resolve uint64) Arg {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: resolve}
	return l.Add(unix.SYS_OPENAT2, dir, Str(path), Ptr(how), Size(how))
}

// Attach appends a call that mounts a tree on a located path.
func (l *List) Attach(tree, target Arg) {
	l.Add(unix.SYS_MOVE_MOUNT, tree, Str(""), target, Str(""), Int(unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// Close closes the descriptors that Run has opened.
func (l *List) Close() {
	for _, call := range l.calls {
		if opens := call.number == unix.SYS_OPENAT2 || call.number == unix.SYS_OPEN_TREE; opens && int(call.result) > 0 {
			_ = unix.Close(int(call.result))
		}
	}
}
