package boundary

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/fspath"
	"agentbox/launcher/plan"
)

// Measure gathers the Facts of this process.
func Measure() (Facts, error) {
	f, err := measureBox()
	if err != nil || f.NoProc {
		return f, err
	}
	f.Init = readLine("/proc/1/comm")
	f.DefaultRoute = len(f.Links) > 0 && hasDefaultRoute()
	f.Markers = slices.DeleteFunc([]string{plan.OwnDir, toolbxMarker, distroboxMarker}, func(path string) bool { return !fspath.Exists(path) })
	if f.shares("user") {
		// In any other user namespace, "root" may be anybody.
		f.Machine = measureMachine()
	} else {
		f.UIDMap = strings.Join(strings.Fields(readLine("/proc/self/uid_map")), " ")
	}
	if root, _ := f.rootMount(); root.isOwnRoot() || !f.shares("pid") {
		f.lookIntoMounts()
		f.noticeOuterContainer()
		f.measureKernelAccess()
	}
	return f, nil
}

// measureBox gathers what CheckInside needs, which is the cheap part.
func measureBox() (Facts, error) {
	f := Facts{OS: "linux", UID: os.Geteuid()}
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return f, err
	}
	f.Kernel = unix.ByteSliceToString(name.Release[:]) + " " + unix.ByteSliceToString(name.Version[:])
	var proc unix.Statfs_t
	if f.NoProc = unix.Statfs("/proc/self", &proc) != nil || proc.Type != unix.PROC_SUPER_MAGIC; f.NoProc {
		return f, nil
	}
	err := errors.Join(f.measurePrivileges(), f.measureNamespaces(), f.measureMounts(), f.measureLinks())
	return f, err
}

func (f *Facts) measurePrivileges() error {
	f.NoNewPrivileges = prctl(unix.PR_GET_NO_NEW_PRIVS, 0) == 1
	f.Seccomp = prctl(unix.PR_GET_SECCOMP, 0) == unix.SECCOMP_MODE_FILTER
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read capabilities: %w", err)
	}
	f.Capabilities = uint64(sets[1].Permitted)<<32 | uint64(sets[0].Permitted)
	if !f.NoNewPrivileges {
		// One setuid program, such as sudo, gives the whole bounding set.
		for bit := range uintptr(64) {
			if prctl(unix.PR_CAPBSET_READ, bit) == 1 {
				f.Capabilities |= 1 << bit
			}
		}
	}
	return nil
}

// prctl gives -1 for an option that the kernel does not know.
func prctl(option int, arg uintptr) int {
	value, err := unix.PrctlRetInt(option, arg, 0, 0, 0)
	if err != nil {
		return -1
	}
	return value
}

func (f *Facts) measureNamespaces() error {
	if f.OnGVisor() {
		return nil // Even the first namespaces there are the sandbox's.
	}
	// The kernel gives the machine's first namespaces these fixed numbers.
	for _, first := range []string{"pid:[4026531836]", "net:[4026531833]", "ipc:[4026531839]", "user:[4026531837]"} {
		name, _, _ := strings.Cut(first, ":")
		link, err := os.Readlink("/proc/self/ns/" + name)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		// Before Linux 6.18 the network's number varies, but only the first
		// one has this setting. A kernel without the link has one namespace.
		if err != nil || link == first || name == "net" && fspath.Exists("/proc/sys/net/core/netdev_max_backlog") {
			f.Shared = append(f.Shared, name)
		}
	}
	return nil
}

// noticeOuterContainer finds what is shared with a host that is itself in
// namespaces, as under rootless Docker or Docker in Docker.
func (f *Facts) noticeOuterContainer() {
	if !f.shares("net") && !f.seesHostReadOnly() && len(boundEngineSockets()) > 0 {
		f.Shared = append(f.Shared, "net")
	}
	// The containers of a Pod may share processes under its "pause".
	if !f.shares("pid") && f.Init != "pause" && !f.hasRootOfInit() {
		f.Shared = append(f.Shared, "pid")
	}
}

func (f *Facts) measureKernelAccess() {
	if !f.shares("user") || f.UID != 0 && f.NoNewPrivileges {
		return // Nothing in here can become the host's root.
	}
	var settings unix.Statfs_t
	if unix.Statfs("/proc/sys/kernel", &settings) == nil && settings.Flags&unix.ST_RDONLY == 0 {
		f.KernelAccess = append(f.KernelAccess, "a writable /proc/sys")
	}
	devices, _ := os.ReadDir("/dev")
	if disk := slices.IndexFunc(devices, func(d fs.DirEntry) bool { return d.Type() == fs.ModeDevice }); disk >= 0 {
		f.KernelAccess = append(f.KernelAccess, "the disk /dev/"+devices[disk].Name())
	}
}

// readLine gives "" for a file that cannot be read, which is never evidence.
func readLine(path string) string {
	content, _ := os.ReadFile(path)
	line, _, _ := strings.Cut(string(content), "\n")
	return line
}
