package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// realEtc shows the computer's own /etc, which every overlay starts from.
const realEtc = "/run/rig/etc"

func canIsolate() error {
	if os.Geteuid() != 0 {
		return errors.New("not running as root")
	}
	probe := exec.Command("true")
	probe.SysProcAttr = newNamespaces()
	return probe.Run()
}

func newNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID,
		Pdeathsig:  unix.SIGKILL,
	}
}

func unshareNetwork() error { return unix.Unshare(unix.CLONE_NEWNET) }

func unshareMounts() error { return unix.Unshare(unix.CLONE_NEWNS) }

// mountSuite cuts the suite's mounts off from the computer's, and hides the
// sockets of real daemons. Mounts then spread between the suite and its machines,
// as they do under systemd, so the Docker daemon sees those that a launcher makes.
func mountSuite() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return errors.Join(
		mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		mount("tmpfs", "/run", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"),
		os.MkdirAll(realEtc, 0o700),
		mount("/etc", realEtc, "", unix.MS_BIND, ""),
		mount("", realEtc, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""),
		mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""),
		overlayEtc("suite"),
	)
}

// overlayEtc gives the thread's mount namespace an /etc of its own to write to.
// The mount is private, so that the next one on top of it does not spread.
func overlayEtc(name string) error {
	upper, work := filepath.Join("/run/rig", name, "upper"), filepath.Join("/run/rig", name, "work")
	return errors.Join(
		os.MkdirAll(upper, 0o755),
		os.MkdirAll(work, 0o755),
		mount("overlay", "/etc", "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", realEtc, upper, work)),
		mount("", "/etc", "", unix.MS_PRIVATE, ""),
	)
}

// bindPrivately creates source and mounts it on target, in the thread's mount namespace alone.
func bindPrivately(source, target string) error {
	return errors.Join(
		mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		os.Mkdir(source, 0o755),
		mount(source, target, "", unix.MS_BIND, ""),
	)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	return os.NewSyscallError("mount "+target, unix.Mount(source, target, kind, flags, options))
}
