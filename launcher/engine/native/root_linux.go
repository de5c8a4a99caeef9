package native

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"agentbox/launcher/engine"
	"agentbox/launcher/engine/idmap"
	"agentbox/launcher/engine/oci"
	"agentbox/launcher/engine/syscalls"
	"agentbox/launcher/plan"
)

// devices and deviceLinks are what the OCI spec puts in every /dev.
var (
	devices     = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	deviceLinks = [][2]string{
		{"/dev/ptmx", "pts/ptmx"}, {"/dev/fd", "/proc/self/fd"},
		{"/dev/stdin", "fd/0"}, {"/dev/stdout", "fd/1"}, {"/dev/stderr", "fd/2"},
	}
)

// trees holds an open copy of each mount's source, by destination.
type trees map[string]syscalls.Arg

func (r *runner) openSources(opener *syscalls.List) trees {
	opened := trees{}
	if r.spec.Root != nil { // the kernel is slow to drop a copy that was never mounted
		opener.Step("open the devices")
		for _, device := range devices {
			opened[device] = opener.OpenTree(device, unix.MOUNT_ATTR_RDONLY)
		}
		for _, masked := range r.spec.Linux.MaskedPaths {
			opened[masked] = opener.OpenTree("/dev/null", unix.MOUNT_ATTR_RDONLY)
		}
	}
	for _, mount := range r.spec.Mounts {
		if _, generated := r.layout.Generated[mount.Source]; mount.Type != "bind" || generated {
			continue
		}
		attributes := uint64(unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV)
		if slices.Contains(mount.Options, "ro") {
			attributes |= unix.MOUNT_ATTR_RDONLY
		}
		opener.Step(fmt.Sprintf("open %q", mount.Source))
		opened[mount.Destination] = opener.OpenTree(mount.Source, attributes)
	}
	return opened
}

func (r *runner) mapSources(opener *syscalls.List, opened trees, mapper *idmap.Mapper) error {
	if err := opener.Run(); err != nil {
		return err
	}
	for _, mount := range r.spec.Mounts {
		if slices.Contains(mount.Options, oci.OptionIDMap) {
			if err := mapper.Apply(opened[mount.Destination].Result(), mount.Source, !slices.Contains(mount.Options, "ro")); err != nil {
				return err
			}
		}
	}
	return nil
}

// root builds the box's file system in memory, in the child's working directory.
type root struct {
	*runner
	dir syscalls.Arg
	// mounted holds the type of the mount at each destination so far, and made the folders created.
	mounted map[string]string
	made    map[string]bool
	spares  int
}

func (r *runner) buildRoot(opened trees) error {
	const anyFolder = "/dev" // the sources are open, so it can be covered
	r.Step("make the box's root")
	umask := r.Add(unix.SYS_UMASK, num(0))
	r.Add(unix.SYS_MOUNT, str("tmpfs"), str(anyFolder), str("tmpfs"), num(unix.MS_NOSUID|unix.MS_NODEV), str("mode=755"))
	r.Add(unix.SYS_CHDIR, str(anyFolder))
	b := &root{runner: r, dir: r.OpenPath(cwd, ".", 0, 0), mounted: map[string]string{"/": "tmpfs"}, made: map[string]bool{"/": true}}

	for _, device := range devices {
		b.attach(opened[device], device, false)
	}
	for _, link := range deviceLinks {
		b.link(link[0], link[1])
	}
	for _, mount := range r.layout.Mounts {
		if mount.Kind == plan.Link {
			b.link(mount.Target, mount.Source)
		}
	}
	for _, mount := range r.spec.Mounts {
		if err := b.mount(mount, opened); err != nil {
			return err
		}
	}
	for _, masked := range r.spec.Linux.MaskedPaths {
		r.Try(unix.SYS_MOVE_MOUNT, opened[masked], str(""), cwd, str("."+masked), num(unix.MOVE_MOUNT_F_EMPTY_PATH)) // not every kernel has them
	}

	r.Step("leave the host's root")
	r.Add(unix.SYS_PIVOT_ROOT, str("."), str("."))
	r.Add(unix.SYS_UMOUNT2, str("."), num(unix.MNT_DETACH))
	r.Add(unix.SYS_CHDIR, str(r.spec.Process.Cwd))
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	r.Add(unix.SYS_MOUNT_SETATTR, cwd, str("/"), num(0), syscalls.Ptr(readOnly), syscalls.Size(readOnly))
	r.Add(unix.SYS_UMASK, umask)
	return nil
}

func (b *root) mount(mount specs.Mount, opened trees) error {
	target := mount.Destination
	b.Step(fmt.Sprintf("mount %q", target))
	if file, generated := b.layout.Generated[mount.Source]; generated {
		b.generate(target, file)
		return nil
	}
	if tree, ready := opened[target]; ready && mount.Type == "proc" {
		b.attach(tree, target, true)
	} else if mount.Type != "bind" {
		b.mountFresh(mount)
	} else if isDir, err := b.layout.IsDir(plan.Mount{Source: mount.Source}); err != nil {
		return err
	} else {
		b.attach(opened[target], target, isDir)
	}
	b.mounted[target] = mount.Type
	return nil
}

// mountFresh mounts a new instance of one of the kernel's own file systems.
func (b *root) mountFresh(mount specs.Mount) {
	add := b.Add
	if mount.Type == "sysfs" { // refused where the host's is partly masked; few programs miss it
		add = b.Try
	}
	config := add(unix.SYS_FSOPEN, str(mount.Type), num(unix.FSOPEN_CLOEXEC))
	attributes := 0
	for _, option := range mount.Options {
		key, value, hasValue := strings.Cut(option, "=")
		if hasValue {
			add(unix.SYS_FSCONFIG, config, num(unix.FSCONFIG_SET_STRING), str(key), str(value))
		}
		attributes |= attribute(key)
	}
	add(unix.SYS_FSCONFIG, config, num(unix.FSCONFIG_CMD_CREATE))
	tree := add(unix.SYS_FSMOUNT, config, num(unix.FSMOUNT_CLOEXEC), num(attributes))
	add(unix.SYS_MOVE_MOUNT, tree, str(""), b.target(mount.Destination, true), str(""), num(unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

func attribute(option string) int {
	switch option {
	case "ro":
		return unix.MOUNT_ATTR_RDONLY
	case "nosuid":
		return unix.MOUNT_ATTR_NOSUID
	case "nodev":
		return unix.MOUNT_ATTR_NODEV
	case "noexec":
		return unix.MOUNT_ATTR_NOEXEC
	}
	return 0
}

// generate writes a file straight into the root where it can, which is quicker than a mount.
func (b *root) generate(target string, file plan.File) {
	place := target
	if b.holder(target) != "/" {
		b.spares++
		place = plan.OwnDir + "/files/" + strconv.Itoa(b.spares)
	}
	b.makeDir(path.Dir(place))
	b.write("."+place, unix.O_CREAT|unix.O_EXCL, engine.Mode(file), file.Content)
	if place != target {
		b.attach(b.OpenTree("."+place, unix.MOUNT_ATTR_RDONLY), target, false)
	}
}

func (b *root) link(name, to string) {
	b.makeDir(path.Dir(name))
	b.Add(unix.SYS_SYMLINKAT, str(to), cwd, str("."+name))
}

func (b *root) attach(tree syscalls.Arg, target string, isDir bool) {
	located := b.target(target, isDir)
	b.Attach(tree, located)
	b.Add(unix.SYS_CLOSE, located)
}

// target locates a mount point, and creates it where the box's own memory holds it.
// A link on the way is followed only in the machine's read-only folders.
func (b *root) target(target string, isDir bool) syscalls.Arg {
	holder := b.holder(target)
	switch {
	case b.mounted[holder] != "tmpfs":
	case isDir:
		b.makeDir(target)
	default:
		b.makeDir(path.Dir(target))
		b.Add(unix.SYS_MKNODAT, cwd, str("."+target), num(unix.S_IFREG|0o444))
	}
	resolve := uint64(unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS)
	if slices.ContainsFunc(b.layout.Mounts, func(m plan.Mount) bool { return m.Target == holder && m.Kind == plan.System }) {
		resolve = unix.RESOLVE_IN_ROOT
	}
	return b.OpenPath(b.dir, "."+target, unix.O_NOFOLLOW, resolve)
}

// holder is the destination of the innermost mount above target.
func (b *root) holder(target string) string {
	dir := path.Dir(target)
	for b.mounted[dir] == "" {
		dir = path.Dir(dir)
	}
	return dir
}

func (b *root) makeDir(dir string) {
	if !b.made[dir] && b.mounted[dir] == "" {
		b.makeDir(path.Dir(dir))
		b.Add(unix.SYS_MKDIRAT, cwd, str("."+dir), num(0o755))
		b.made[dir] = true
	}
}
