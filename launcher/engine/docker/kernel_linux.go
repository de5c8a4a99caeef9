package docker

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"agentbox/launcher/engine/idmap"
	"agentbox/launcher/engine/syscalls"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/plan"
)

func identifyThroughNoLink(path string) (link.FileInfo, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return link.FileInfo{}, err
	}
	defer unix.Close(fd)
	var stat syscall.Stat_t
	err = syscall.Fstat(fd, &stat)
	return link.Identify(&stat), err
}

// stagingDir lies outside the run's folder, so that no removal of that can ever reach through a mount.
func stagingDir(runDir string) string {
	return filepath.Join(runDir, "..", "..", "staging", filepath.Base(runDir))
}

// stage gives a root caller's binds id-mapped sources, which Docker cannot make itself.
func stage(mounts []plan.Mount, user plan.User, runDir string) ([]plan.Mount, error) {
	staged := slices.Clone(mounts)
	if !idmap.Needed() {
		return staged, nil
	}
	if err := os.MkdirAll(stagingDir(runDir), 0o700); err != nil {
		return nil, err
	}
	mapper := &idmap.Mapper{UID: user.UID, GID: user.GID}
	defer mapper.Close()
	for i, mount := range mounts {
		if mount.Kind == plan.Bind {
			staged[i].Source = filepath.Join(stagingDir(runDir), strconv.Itoa(i))
			if err := mountMapped(mapper, mount, staged[i].Source); err != nil {
				return nil, err
			}
		}
	}
	return staged, nil
}

func mountMapped(mapper *idmap.Mapper, mount plan.Mount, at string) error {
	var calls syscalls.List
	defer calls.Close()
	calls.Step("make an id-mapped mount of " + strconv.Quote(mount.Source))
	tree := calls.OpenTree(mount.Source, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err := calls.Run(); err != nil {
		return err
	}
	if err := mapper.Apply(tree.Result(), mount.Source, mount.Writable); err != nil {
		return err
	}
	info, err := os.Stat(mount.Source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(at, 0o700)
	} else {
		err = os.WriteFile(at, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(tree.Result(), "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// unstage removes only empty mount points, never what a mount shows.
func unstage(runDir string) {
	entries, _ := os.ReadDir(stagingDir(runDir))
	for _, entry := range entries {
		at := filepath.Join(stagingDir(runDir), entry.Name())
		_ = unix.Unmount(at, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		_ = os.Remove(at)
	}
	_ = os.Remove(stagingDir(runDir))
}
