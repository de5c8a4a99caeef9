package native

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/engine/syscalls"
	"agentbox/launcher/message"
)

// Restricted reports, at next to no cost, whether a setting may keep the engine from working.
func Restricted() bool {
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return mode != 0 || restriction() != nil || confinedRoot()
}

// confinedRoot is root as most containers have it: unable to make the mounts that keep a box from being root.
func confinedRoot() bool {
	if os.Geteuid() != 0 {
		return false
	}
	held, err := syscalls.HasCapability(unix.CAP_SYS_ADMIN)
	return err == nil && !held
}

// Check tries what a box needs of the kernel, and says why it cannot work here.
func Check() error {
	var calls syscalls.List
	calls.Step("mount /proc in a user namespace")
	calls.Add(unix.SYS_MOUNT, str("proc"), str("/proc"), str("proc"), num(unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC))
	calls.Step("use the mount calls of Linux 5.12")
	calls.OpenTree("/proc", unix.MOUNT_ATTR_RDONLY)
	child, err := calls.Fork(unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID)
	if err != nil {
		err = fmt.Errorf("cannot create a user namespace: %w", err)
	} else {
		err = child.Release()
		child.End()
	}
	if err == nil && confinedRoot() {
		return message.WithFix(errors.New("root cannot make a box here, as it lacks CAP_SYS_ADMIN"),
			"run agentbox as another user; inside a container that is your boundary already, use `--engine host`")
	} else if err == nil {
		return nil
	}
	if known := restriction(); known != nil {
		return known
	}
	return message.WithFix(err, "use `--engine docker`; inside a container that is your boundary already, use `--engine host`")
}

// explain prefers the reason why no box can work here to the failure of one step.
func explain(failure error) error {
	if err := Check(); err != nil {
		return err
	}
	if errors.Is(failure, unix.ELOOP) {
		return message.WithFix(failure, "a link has taken the place of that path; look at it, and remove it")
	}
	return failure
}

func restriction() error {
	is := func(setting, value string) bool {
		text, _ := os.ReadFile("/proc/sys/" + setting)
		return strings.TrimSpace(string(text)) == value
	}
	off := errors.New("user namespaces are turned off on this machine")
	switch {
	case is("user/max_user_namespaces", "0"):
		return message.WithFix(off, "run `sudo sysctl user.max_user_namespaces=15000`, or use `--engine docker`")
	case os.Geteuid() == 0:
		return nil
	case is("kernel/unprivileged_userns_clone", "0"):
		return message.WithFix(off, "run `sudo sysctl kernel.unprivileged_userns_clone=1`, or use `--engine docker`")
	case is("kernel/apparmor_restrict_unprivileged_userns", "1"):
		return message.WithFix(errors.New("AppArmor keeps agentbox from using user namespaces"),
			"run `agentbox doctor` for a profile that allows agentbox alone, or use `--engine docker`")
	}
	return nil
}
