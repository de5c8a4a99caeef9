package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// EmptyFile is in every box, to cover hidden files with.
const EmptyFile = plan.OwnDir + "/empty"

// Layout is a Plan's file system as engines need it: one mount for each target,
// parents first, with generated and hidden files turned into read-only binds.
type Layout struct {
	Mounts []plan.Mount
	// Generated holds the content of each source that does not exist until Write.
	Generated map[string]plan.File
}

// Lay works the Layout out. Generated sources are named in dir.
func Lay(p *plan.Plan, dir string) Layout {
	layout := Layout{Generated: map[string]plan.File{}}
	generate := func(file plan.File) plan.Mount {
		source := filepath.Join(dir, "files", strconv.Itoa(len(layout.Generated)))
		layout.Generated[source] = file
		return plan.Mount{Kind: plan.System, Source: source, Target: file.Path}
	}
	empty := generate(plan.File{Path: EmptyFile})
	all := append([]plan.Mount{empty}, p.Mounts...)
	for _, file := range p.Files {
		all = append(all, generate(file))
	}
	// With the separator lowest, everything below a folder follows it directly.
	slices.SortStableFunc(all, func(a, b plan.Mount) int {
		return cmp.Compare(strings.ReplaceAll(a.Target, "/", "\x00"), strings.ReplaceAll(b.Target, "/", "\x00"))
	})
	for _, mount := range all {
		if n := len(layout.Mounts); n > 0 {
			last := layout.Mounts[n-1]
			if last.Hides() && fspath.Within(mount.Target, last.Target) {
				continue
			}
			if last.Target == mount.Target {
				layout.Mounts = layout.Mounts[:n-1]
			}
		}
		if mount.Kind == plan.HiddenFile {
			mount.Source = empty.Source
		}
		layout.Mounts = append(layout.Mounts, mount)
	}
	return layout
}

// Write creates the generated sources.
func (l Layout) Write() error {
	for source, file := range l.Generated {
		if err := os.MkdirAll(filepath.Dir(source), 0o700); err != nil {
			return err
		}
		_ = os.Remove(source) // read-only, if an earlier start left it
		if err := os.WriteFile(source, []byte(file.Content), 0o600); err != nil {
			return err
		}
		if err := os.Chmod(source, Mode(file)); err != nil {
			return err
		}
	}
	return nil
}

// Mode is a generated file's permissions.
func Mode(file plan.File) os.FileMode {
	if file.Executable {
		return 0o555
	}
	return 0o444
}

// IsDir reports whether the mount needs a folder as its target.
func (l Layout) IsDir(mount plan.Mount) (bool, error) {
	if mount.Kind == plan.Scratch || mount.Kind == plan.HiddenDir {
		return true, nil
	}
	if _, generated := l.Generated[mount.Source]; generated {
		return false, nil
	}
	info, err := os.Stat(mount.Source)
	return err == nil && info.IsDir(), err
}

// Parent returns the mount that holds the target of the i-th, if any.
func (l Layout) Parent(i int) (plan.Mount, bool) {
	for _, above := range slices.Backward(l.Mounts[:i]) {
		if fspath.Within(l.Mounts[i].Target, above.Target) {
			return above, true
		}
	}
	return plan.Mount{}, false
}

// MakeTargets creates the mount points that lie in the caller's folders, as the
// caller and through no link. A daemon would make them as root, and follow links.
func (l Layout) MakeTargets(p *plan.Plan) error {
	home := p.HomeSource()
	for i, mount := range l.Mounts {
		parent, nested := l.Parent(i)
		if !nested || parent.Kind != plan.Bind || mount.Hides() {
			continue
		}
		isDir, err := l.IsDir(mount)
		if err != nil {
			return err
		}
		below := strings.TrimPrefix(mount.Target, parent.Target+"/")
		if err := makeTarget(parent.Source, strings.Split(below, "/"), isDir, parent.Source == home); err != nil {
			return message.WithFix(fmt.Errorf("cannot mount anything at %q: %w", mount.Target, err),
				"remove the link or file that is in the way, in %q", parent.Source)
		}
	}
	return nil
}

// makeTarget walks names from root. With replaceLinks, a link in the way is
// removed, so that a box cannot keep its successors from starting.
func makeTarget(root string, names []string, isDir, replaceLinks bool) error {
	dir, err := unix.Open(root, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	for i, name := range names {
		var stat unix.Stat_t
		err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK && replaceLinks {
			err = cmp.Or(unix.Unlinkat(dir, name, 0), error(unix.ENOENT))
		}
		flags := unix.O_DIRECTORY
		if i == len(names)-1 && !isDir {
			if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
				return nil
			}
			flags = unix.O_CREAT | unix.O_NONBLOCK
		} else if errors.Is(err, unix.ENOENT) {
			_ = unix.Mkdirat(dir, name, 0o755) // a failure shows in the open
		}
		next, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return err
		}
		_ = unix.Close(dir)
		dir = next
	}
	return nil
}
