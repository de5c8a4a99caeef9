package native

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"agentbox/launcher/engine"
	"agentbox/launcher/engine/oci"
	"agentbox/launcher/engine/syscalls"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

const (
	// bundle is a folder that every system has, and that the runtime can do without.
	bundle = "/dev/shm"
	// linkFD is the first descriptor that a runtime passes on untouched.
	linkFD = 3
)

// runUnderRuntime is run with an OCI runtime in place of the built-in runner.
//
// The runtime is the first process of user, mount and process namespaces of its
// own. So it has no privilege on the host, gets the sources as the runner would
// have opened them, leaves no state, and takes the box with it when it ends.
func runUnderRuntime(p *plan.Plan, spec *specs.Spec, layout engine.Layout, mapped bool, stdio [3]*os.File, confine func(int) error) (*os.Process, error) {
	if p.Runtime == "runsc" {
		return nil, message.WithFix(errors.New("gVisor shows the caller's files as root's, so a box that is not root cannot use them"),
			"use runc or crun, or leave out --runtime")
	}
	program, err := exec.LookPath(p.Runtime)
	if err != nil || strings.Contains(p.Runtime, "/") {
		return nil, message.WithFix(fmt.Errorf("there is no OCI runtime %q on PATH, outside the folders that a box can write", p.Runtime),
			"install runc or crun and give its name alone, or leave out --runtime")
	}
	oci.StartWithDescent(spec, engine.Descent(p, linkFD, spec.Process.Args))
	namespaces := uintptr(unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID)
	return start(spec, layout, mapped, namespaces, confine, func(r *runner, opened trees) error {
		if err := r.buildBundle(opened); err != nil {
			return err
		}
		r.Step("start " + program)
		r.Add(unix.SYS_DUP3, r.Add(unix.SYS_OPENAT, cwd, str(os.DevNull), num(unix.O_CLOEXEC)), num(0))
		for _, fd := range []int{1, 2, linkFD} {
			r.Add(unix.SYS_DUP3, num(int(stdio[fd%linkFD].Fd())), num(fd))
		}
		r.Add(unix.SYS_CLOSE_RANGE, num(linkFD+1), num(math.MaxInt32), num(unix.CLOSE_RANGE_CLOEXEC))
		r.UnblockSignals()
		argv := []string{program, "--root", bundle + "/state", "run", "--bundle", bundle, "--preserve-fds", "1", p.ID}
		r.Add(unix.SYS_EXECVE, str(program), syscalls.Strs(argv), syscalls.Strs([]string{"PATH=" + os.Getenv("PATH")}))
		return nil
	})
}

// buildBundle writes, in memory, the spec and all that it names.
func (r *runner) buildBundle(opened trees) error {
	r.Step("make the runtime's bundle")
	r.mountProc()
	// The limits are set already. Given leave to, runc would move the box out of their group, into one beside it.
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	r.Try(unix.SYS_MOUNT_SETATTR, cwd, str("/sys/fs/cgroup"), num(unix.AT_RECURSIVE), syscalls.Ptr(readOnly), syscalls.Size(readOnly))
	// crun refuses a machine that has both kinds of cgroup.
	r.Try(unix.SYS_MOUNT, str("tmpfs"), str("/sys/fs/cgroup/unified"), str("tmpfs"), num(unix.MS_RDONLY))
	r.Add(unix.SYS_MOUNT, str("tmpfs"), str(bundle), str("tmpfs"), num(unix.MS_NOSUID|unix.MS_NODEV), str("mode=755"))
	r.Add(unix.SYS_CHDIR, str(bundle))
	b := &root{runner: r, dir: r.OpenPath(cwd, ".", 0, 0), mounted: map[string]string{"/": "tmpfs"}, made: map[string]bool{"/": true}}
	b.makeDir("/" + r.spec.Root.Path)
	for _, mount := range r.layout.Mounts {
		if mount.Kind == plan.Link {
			b.link(filepath.Join("/", r.spec.Root.Path, mount.Target), mount.Source)
		}
	}

	spec, linux := *r.spec, *r.spec.Linux
	spec.Version = "1.0.2" // it uses nothing newer, and older runtimes refuse a version that they do not know
	spec.Linux, spec.Mounts = &linux, slices.Clone(spec.Mounts)
	linux.UIDMappings, linux.GIDMappings = []specs.LinuxIDMapping{{Size: 1}}, []specs.LinuxIDMapping{{Size: 1}}
	for i, mount := range r.spec.Mounts {
		if mount.Type != "bind" {
			continue
		}
		source := "/sources/" + strconv.Itoa(i)
		opened[source], mount.Destination = opened[mount.Destination], source
		if err := b.mount(mount, opened); err != nil {
			return err
		}
		spec.Mounts[i].Source = bundle + source
		applied := func(option string) bool { return option == oci.OptionIDMap || option == "rro" } // to the source; older runtimes fail on them
		spec.Mounts[i].Options = slices.DeleteFunc(slices.Clone(mount.Options), applied)
	}
	config, err := json.Marshal(spec)
	r.write("config.json", unix.O_CREAT, 0o600, string(config))
	return err
}
