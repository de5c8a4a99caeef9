package native

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"agentbox/images/unpack"
	"agentbox/launcher/engine"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// maxImageMounts is far above what real images need, and below the kernel's limits.
const maxImageMounts = 5000

// lay is engine.Lay with the image's files added as read-only binds, so that
// the box's root is the same fresh folder whatever the image. A folder that
// lacks one of the Plan's mount points is shown entry by entry instead. So the
// stored image never changes, and none of its links decides where a mount goes.
func lay(p *plan.Plan, dir string) (engine.Layout, error) {
	layout := engine.Lay(p, dir)
	if p.Root == nil {
		return layout, nil
	}
	root, err := os.OpenRoot(p.Root.Dir)
	if err != nil {
		return layout, err
	}
	defer root.Close()
	image := imageView{root: root, taken: map[string]bool{"/dev": true, "/proc": true, "/sys": true}, lacking: map[string]bool{}}
	for i, mount := range layout.Mounts {
		if _, nested := layout.Parent(i); !nested {
			isDir, _ := layout.IsDir(mount) // a missing source is reported when it is opened
			image.reserve(mount, isDir)
		}
	}
	if err := image.show("/", "."); err != nil {
		return layout, message.WithFix(fmt.Errorf("cannot use the image %q: %w", p.Image, err), "run it with `--engine docker`")
	}
	whole := *p
	whole.Mounts = slices.Concat(image.mounts, p.Mounts)
	return engine.Lay(&whole, dir), nil
}

type imageView struct {
	root *os.Root
	// taken holds the Plan's mount points, and lacking the folders above those that the image does not have.
	taken, lacking map[string]bool
	mounts         []plan.Mount
}

func (v *imageView) reserve(mount plan.Mount, isDir bool) {
	target := mount.Target
	v.taken[target] = true
	if real, _ := unpack.Resolve(v.root, target); "/"+real == target && mount.Kind != plan.Link {
		if info, err := v.root.Lstat(real); err == nil && info.IsDir() == isDir {
			return
		}
	}
	for dir := path.Dir(target); dir != "/"; dir = path.Dir(dir) {
		v.lacking[dir] = true
	}
}

// show puts the entries of the image's folder real into the box's folder at.
func (v *imageView) show(at, real string) error {
	entries, err := os.ReadDir(path.Join(v.root.Name(), real))
	if err != nil {
		return err
	}
	if len(v.mounts)+len(entries) > maxImageMounts {
		return fmt.Errorf("with %q, the folders that get mount points hold more than the limit of %d entries", at, maxImageMounts)
	}
	for _, entry := range entries {
		target, source := path.Join(at, entry.Name()), path.Join(real, entry.Name())
		switch {
		case v.taken[target]:
		case v.lacking[target]:
			err = v.showThroughLinks(target, source)
		case entry.Type() == fs.ModeSymlink:
			err = v.link(target, source)
		default:
			v.mounts = append(v.mounts, plan.Mount{Kind: plan.System, Source: path.Join(v.root.Name(), source), Target: target})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// showThroughLinks leaves out what is no folder, as the Plan needs one there.
func (v *imageView) showThroughLinks(target, source string) error {
	if real, err := unpack.Resolve(v.root, source); err == nil {
		if info, err := v.root.Lstat(real); err == nil && info.IsDir() {
			return v.show(target, real)
		}
	}
	return nil
}

func (v *imageView) link(target, source string) error {
	to, err := v.root.Readlink(source)
	if moved := target != "/"+source; moved && !path.IsAbs(to) {
		to = "/" + path.Dir(source) + "/" + to
	}
	v.mounts = append(v.mounts, plan.Mount{Kind: plan.Link, Source: to, Target: target})
	return err
}
