package docker

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"agentbox/images"
	"agentbox/images/unpack"
	"agentbox/launcher/message"
)

// ErrNoImage is why Find fails when the daemon answers.
var ErrNoImage = errors.New("Docker does not have the image")

// Local is an image that the daemon has, as a source for the store.
type Local struct {
	images.Image
	config   images.Config
	platform error
	cache    string
	progress images.Progress
}

// Find looks an image up in the daemon, and pulls nothing.
func (e Engine) Find(ctx context.Context, name string) (*Local, error) {
	local := &Local{cache: e.Cache, progress: e.progress()}
	return local, withDaemon(ctx, func(d daemon) error {
		found, err := d.ImageInspect(ctx, name)
		if errdefs.IsNotFound(err) {
			return ErrNoImage
		} else if err != nil {
			return err
		}
		local.Image = images.Image{Name: name, ID: found.ID, Size: found.Size, From: images.FromDocker}
		local.config, local.platform = images.ConfigOf(found.Config), images.CheckPlatform(found.Os, found.Architecture)
		return nil
	})
}

// Describe is what Find saw.
func (l *Local) Describe(context.Context) (images.Image, images.Config, error) {
	return l.Image, l.config, l.platform
}

// Fill copies the files of a container that is never started.
func (l *Local) Fill(ctx context.Context, tree *unpack.Tree, _ string) error {
	l.progress.Say("copying %s from Docker; this happens once", l.Name)
	err := withDaemon(ctx, func(d daemon) error {
		return d.withFiles(ctx, l.ID, l.cache+l.Name, func(f files) error {
			archive, err := d.ContainerExport(ctx, f.container)
			if err != nil {
				return err
			}
			defer archive.Close()
			return tree.Layer(io.TeeReader(archive, l.progress.Meter("copying", l.Size)))
		})
	})
	if err != nil {
		return message.WithFix(err, "try again, or run it with `--engine docker`")
	}
	return nil
}

// List returns the daemon's images, once for each name.
func List(ctx context.Context) (list []images.Image, err error) {
	err = withDaemon(ctx, func(d daemon) error {
		found, err := d.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("dangling", "false"))})
		for _, one := range found {
			for _, name := range one.RepoTags {
				list = append(list, images.Image{Name: name, ID: one.ID, Size: one.Size, From: images.FromDocker, Added: time.Unix(one.Created, 0)})
			}
		}
		return err
	})
	return list, err
}
