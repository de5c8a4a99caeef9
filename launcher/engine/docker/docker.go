// Package docker runs a box through the Docker Engine API, and is the only
// package that uses Docker's client. The container has no network, and init
// confirms that the daemon mounted the very files that the Plan names. A daemon
// that does not see those files gets copies, through package depot.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"agentbox/launcher/engine"
	"agentbox/launcher/engine/depot"
	"agentbox/launcher/inside"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// Engine starts containers.
type Engine struct {
	// Cache is agentbox's cache folder.
	Cache string
	// Progress shows builds and pulls.
	Progress io.Writer
	// MayCopy is asked before any file goes to a daemon that cannot see it.
	MayCopy func(context.Context) error
}

// Start creates and starts the container.
func (e Engine) Start(ctx context.Context, p *plan.Plan, dir string) (engine.Box, error) {
	if p.Image == plan.ImageHost {
		return nil, message.WithFix(errors.New("the docker engine cannot run the host image"), "use `--engine native`, or `--image default`")
	}
	d, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	b := newBox(d, p)
	if err = errCannotSee; !d.overSSH() {
		err = e.start(ctx, b, p, dir)
	}
	if errors.Is(err, errCannotSee) {
		if err := errors.Join(b.discard(), e.MayCopy(ctx)); err != nil {
			return nil, err
		}
		return e.startRemote(ctx, p, dir)
	} else if err != nil {
		return nil, errors.Join(err, b.discard())
	}
	b.stopWatch = b.watchDaemon()
	return b, nil
}

func (e Engine) start(ctx context.Context, b *box, p *plan.Plan, dir string) error {
	layout := engine.Lay(p, dir)
	if err := errors.Join(layout.Write(), layout.MakeTargets(p)); err != nil {
		return err
	}
	if !b.sharesSockets() {
		if err := shareInit(layout, p, dir); err != nil {
			return err
		}
	}
	sources, err := identifySources(layout.Mounts)
	if err != nil {
		return err
	}
	// A running container has its own copy of the staged mounts.
	defer unstage(dir)
	mounts, err := stage(layout.Mounts, p.User, dir)
	if err != nil {
		return cannotSee(err) // as for root in a job container, who may not mount
	}
	place := inside.BytesOnStdio
	if b.sharesSockets() {
		socket := filepath.Join(dir, "link.sock")
		if b.listener, err = link.ListenAt(socket); err != nil {
			return err
		}
		defer os.Remove(socket)
		defer b.listener.Close()
		if err := os.Chmod(socket, 0o666); err != nil { // the run's folder keeps others out
			return err
		}
		place, mounts = plan.LinkSocket, append(mounts, plan.Mount{Kind: plan.System, Source: socket, Target: plan.LinkSocket})
	}
	if err := e.create(ctx, b, p, mounts, place, dir); err != nil {
		return err
	}
	if err := b.launch(ctx); err != nil && os.Geteuid() == 0 && strings.Contains(strings.ToLower(err.Error()), "permission denied") {
		return cannotSee(err) // Where mounts do not spread to the daemon, it takes init's empty mount point for init.
	} else if err != nil {
		return err
	}
	if err := b.confirmMounts(ctx, layout.Mounts, sources, p, b.inVM()); err != nil || !b.inVM() {
		return err
	}
	return confirmShared(b.client, layout.Mounts)
}

func (e Engine) create(ctx context.Context, b *box, p *plan.Plan, mounts []plan.Mount, place, dir string) error {
	flavour, err := b.flavour(ctx)
	if err != nil {
		return err
	}
	if err := flavour.checkLimits(p.Limits); err != nil {
		return err
	}
	// A copy belongs to the box's user, whoever that is on the daemon's machine.
	flavour.rootless = flavour.rootless && place != inside.AtDepot
	p, mounts = anchorInit(p, mounts)
	config, host := containerConfig(p, place), hostConfig(p, mounts)
	host.Runtime = p.Runtime
	if err := flavour.adapt(config, host, p, dir); err != nil {
		return err
	}
	created, err := e.createFromImage(ctx, b.daemon, p, b.name, config, host)
	if err != nil && strings.Contains(err.Error(), "bind source path does not exist") {
		return cannotSee(err)
	} else if err == nil && len(created.Warnings) > 0 {
		return b.confirmLimits(ctx, p.Limits)
	}
	return err
}

// createFromImage gets the image only if the daemon misses it.
func (e Engine) createFromImage(ctx context.Context, d daemon, p *plan.Plan, name string, config *container.Config, host *container.HostConfig) (container.CreateResponse, error) {
	created, err := e.createContainer(ctx, d, name, config, host)
	if errdefs.IsNotFound(err) {
		if err := e.provide(ctx, d, p); err != nil {
			return created, err
		}
		created, err = e.createContainer(ctx, d, name, config, host)
	}
	if err != nil {
		err = message.WithFix(fmt.Errorf("cannot create the container: %w", err), "check the image's name, and see `agentbox doctor`")
	}
	return created, err
}

func cannotSee(detail error) error { return fmt.Errorf("%w: %w", errCannotSee, detail) }

// confirmShared catches a virtual machine that has an empty folder of its own where the caller has files.
func confirmShared(init *link.Client, mounts []plan.Mount) error {
	var samples []string
	for _, mount := range mounts {
		if mount.Replicated || mount.Source == mount.Target {
			entries, _ := os.ReadDir(mount.Source)
			// A mount point proves nothing, as the daemon makes it.
			if i := slices.IndexFunc(entries, func(entry os.DirEntry) bool {
				return entry.Type().IsRegular() && !slices.ContainsFunc(mounts, func(m plan.Mount) bool { return m.Target == filepath.Join(mount.Target, entry.Name()) })
			}); i >= 0 {
				samples = append(samples, filepath.Join(mount.Target, entries[i].Name()))
			}
		}
	}
	seen, err := init.Check(samples)
	if i := slices.IndexFunc(seen, func(file link.FileInfo) bool { return file.Ino == 0 }); i >= 0 {
		return cannotSee(fmt.Errorf("%q is not in the container", samples[i]))
	}
	return err
}

// identifySources notes which file each bind stands for, before the daemon looks its path up.
func identifySources(mounts []plan.Mount) ([]link.FileInfo, error) {
	sources := make([]link.FileInfo, len(mounts))
	for i, mount := range mounts {
		if mount.Source == "" {
			continue
		}
		var err error
		if sources[i], err = identifyThroughNoLink(mount.Source); err != nil {
			return nil, fmt.Errorf("cannot open %q: %w", mount.Source, err)
		}
	}
	return sources, nil
}

// confirmMounts catches a mount that the image has moved or covered, a daemon with another view
// of the files, and a link swapped in after planning. Docker would say nothing of any.
func (b *box) confirmMounts(ctx context.Context, mounts []plan.Mount, sources []link.FileInfo, p *plan.Plan, inVM bool) error {
	var targets []string
	for _, mount := range mounts {
		targets = append(targets, mount.Target)
	}
	if inVM { // with no source to compare a mount with, see that it is none of the image's volumes
		made, err := b.ContainerInspect(ctx, b.name)
		if err != nil {
			return fmt.Errorf("cannot list the container's volumes: %w", err)
		}
		for _, point := range made.Mounts {
			if point.Type == "volume" && !slices.Contains(targets, point.Destination) {
				targets = append(targets, point.Destination)
			}
		}
	}
	seen, err := b.client.Check(targets)
	if err != nil {
		return err
	}
	for i, mount := range mounts {
		var onHost syscall.Stat_t
		switch {
		case !seen[i].Mounted, slices.ContainsFunc(seen[len(mounts):], seen[i].Same):
			return message.WithFix(fmt.Errorf("a link or a volume of the image has moved or covered the mount at %q", mount.Target),
				"take it out of the image, or use `--engine native`, where neither moves a mount")
		case inVM: // files have other identities there
		case mount.Source != "" && !seen[i].Same(sources[i]),
			mount.Kind == plan.HiddenDir && syscall.Stat(mount.Target, &onHost) == nil && (seen[i].Ino == 0 || seen[i].Same(link.Identify(&onHost))):
			return cannotSee(fmt.Errorf("%q in the container is not what was planned", mount.Target))
		case mount.Source == p.HomeSource() && int(seen[i].UID) != p.User.UID:
			return message.WithFix(errors.New("this Docker daemon remaps user ids, so the box could not write your files"),
				"use `--engine native`, which needs no root either")
		}
	}
	return nil
}

// Sweep removes what a killed launcher left. With no daemon there is no container either,
// and all that is left to do is to say so if one had the run's work.
func (e Engine) Sweep(ctx context.Context, id, dir string) error {
	unstage(dir)
	e.RemoveOrphans(ctx)
	d, err := connect(ctx)
	if err != nil {
		_, lost := depot.Site{Dir: dir, Notices: e.Progress, Dial: func(context.Context) (io.ReadWriteCloser, error) { return nil, depot.IsGone(err) }}.Recover()
		return lost
	}
	defer d.Close()
	_, lost := e.site(d, id, dir).Recover()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalPatience) // A download has no time limit.
	defer cancel()
	if depot.MustKeep(lost) {
		return errors.Join(lost, d.remove(ctx, engine.ContainerName(id)))
	}
	return cmp.Or(errors.Join(d.remove(ctx, engine.ContainerName(id)), d.remove(ctx, depotName(id))), lost)
}

const removalPatience = time.Minute

// remove returns once the container has gone, whoever removes it.
func (d daemon) remove(ctx context.Context, name string) error {
	err := d.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsInternal(err) { // Podman fails to kill a container that ends at that moment
		err = d.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
	}
	if errdefs.IsConflict(err) {
		removed, failed := d.ContainerWait(ctx, name, container.WaitConditionRemoved)
		select {
		case <-removed:
			return nil
		case err = <-failed:
		}
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
