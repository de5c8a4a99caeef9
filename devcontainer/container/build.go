package container

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/devcontainer"
	"agentbox/devcontainer/feature"
	"agentbox/devcontainer/source"
	"agentbox/images"
	"agentbox/launcher/disk"
	"agentbox/launcher/engine/docker"
	"agentbox/launcher/message"
)

// linkScript takes pairs of a path and where it is to lead.
const linkScript = `while [ $# != 0 ]; do rm -rf "$1" && mkdir -p "${1%/*}/" && ln -s "$2" "$1" || exit; shift 2; done`

type builder struct {
	Order
	shelf
	// workshop is nil where nothing has to be built.
	workshop *docker.Workshop

	*Built
	// dir is the generation's folder, and sent has the files that builds have got.
	dir  string
	sent *source.Tree
}

func (s Store) build(ctx context.Context, b builder) (*Built, error) {
	project := b.Project
	built := &Built{
		Key: project.Key(), Workspace: b.Place.Workspace, Home: b.Place.Home, Config: project.Tree.Digests[project.Name], Hidden: project.Tree.Hidden,
		Generation: strings.ToLower(rand.Text()[:16]), Sidecars: map[string]Image{}, Stored: b.workshop == nil,
	}
	b.Built, b.dir, b.sent = built, s.generation(built.Generation), project.Tree.Fresh()
	err := os.MkdirAll(b.dir, 0o700)
	if err == nil {
		built.lock, err = disk.Lock(b.dir, unix.LOCK_SH|unix.LOCK_NB)
	}
	if err != nil {
		return nil, err
	}
	s.images.Progress.Say("building the dev container of %s; this happens when its files change", project.Name)
	err = b.buildMain(ctx)
	for i := 0; err == nil && i < len(project.Sidecars); i++ {
		if err = b.buildSidecar(ctx, project.Sidecars[i], tag(b.Generation, strconv.Itoa(i))); err != nil {
			err = fmt.Errorf("the service %s: %w", project.Sidecars[i].Name, err)
		}
	}
	if err == nil {
		err = disk.Save(s.sentRecord(built), slices.Collect(maps.Keys(b.sent.Digests)))
	}
	if err == nil {
		err = disk.Save(s.record(), built)
	}
	if err != nil {
		built.Release()
		return nil, err
	}
	return built, nil
}

// base gives a service's own image the tag.
func (b builder) base(ctx context.Context, service devcontainer.Service, tag string) (images.Config, error) {
	if service.Build == nil {
		config, err := b.Inspect(ctx, service.Image)
		if err != nil {
			return config, err
		}
		return config, b.Tag(ctx, service.Image, tag)
	}
	build := service.Build
	job := docker.Job{Tag: tag, Target: build.Target, Args: build.Args, Text: build.Dockerfile}
	if build.Context != "" {
		job.Scratch = filepath.Join(b.dir, "context")
		if err := os.Mkdir(job.Scratch, 0o755); err != nil {
			return images.Config{}, err
		}
		defer os.RemoveAll(job.Scratch)
	}
	err := b.run(ctx, job, func(archive *tar.Writer) (string, error) {
		if err := build.Pack(archive, b.sent); err != nil {
			return "", err
		}
		return build.Dockerfile, b.Vet(b.sent.Digests)
	})
	if err != nil {
		return images.Config{}, err
	}
	return b.Inspect(ctx, tag)
}

// run builds from the context that fill writes and the Dockerfile that it returns.
// That is sent last, so if fill fails, nothing runs.
func (b builder) run(ctx context.Context, job docker.Job, fill func(*tar.Writer) (string, error)) error {
	filled := make(chan error, 1)
	archive := source.Stream(func(archive *tar.Writer) error {
		dockerfile, err := fill(archive)
		if err == nil {
			err = errors.Join(images.PackText(archive, ".dockerignore", devcontainer.DockerfileName+"\n.dockerignore\n"), images.PackText(archive, devcontainer.DockerfileName, dockerfile))
		}
		filled <- err
		return err
	})
	job.Dockerfile, job.Context = devcontainer.DockerfileName, archive
	err := b.workshop.Build(ctx, job)
	_ = archive.Close()
	if fillErr := <-filled; fillErr != nil && !errors.Is(fillErr, io.ErrClosedPipe) {
		return fillErr
	} else if err == nil {
		return nil
	}
	fix := "see the builder's output, which --quiet leaves out; hidden files and .git are not in the build's context"
	if images.NeedsBuildKit(job.Text) {
		fix += "\nits heredocs, or flags such as --mount, need Docker 23 or later with the buildx plugin, or a recent Podman"
	}
	return message.WithFix(fmt.Errorf("cannot build the dev container: %w", err), "%s", fix)
}

func (b builder) buildMain(ctx context.Context) error {
	scratch, err := os.MkdirTemp(b.dir, "features")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	features, err := b.Project.Features.Resolve(ctx, b.Project.Tree, scratch)
	if err != nil {
		return err
	}
	base := tag(b.Generation, "base")
	config, err := b.base(ctx, b.Project.Main, base)
	if err != nil {
		return err
	}
	b.Entries = devcontainer.LabelEntries(cmp.Or(b.Project.Main.Image, "the Dockerfile's image"), config.Labels[devcontainer.Label])
	for _, f := range features {
		b.Entries = append(b.Entries, devcontainer.FeatureEntry(f))
	}
	settings, err := b.Project.Merge(b.Entries)
	if err != nil {
		return err
	}
	name := func(user string) string {
		name, _, _ := strings.Cut(cmp.Or(user, config.User, "root"), ":")
		return name
	}
	users := feature.Users{Container: name(settings.ContainerUser), Remote: name(settings.User)}
	if b.Main.Seed = base; len(features) > 0 {
		b.Main.Seed = tag(b.Generation, "seed")
		err = b.run(ctx, docker.Job{Tag: b.Main.Seed}, func(archive *tar.Writer) (string, error) {
			steps, err := feature.Install(archive, features, users)
			return asRoot(base, config) + steps, err
		})
		if err != nil {
			return err
		}
	}
	return b.finishMain(ctx, users.Remote, newLayout(b.Place, b.Project.Folder(), settings.Mounts))
}

// asRoot starts a Dockerfile whose steps run as root. Each instruction costs the classic builder a container.
func asRoot(base string, config images.Config) string {
	dockerfile := "FROM " + base + "\n"
	if config.User != "" && config.User != "root" {
		dockerfile += "USER 0:0\n"
	}
	if config.WorkingDir != "" && config.WorkingDir != "/" { // Docker would make that folder, which may become a link
		dockerfile += "WORKDIR /\n"
	}
	return dockerfile
}

// withoutVolumes starts a Dockerfile with a copy of base, as no instruction takes a VOLUME back.
func withoutVolumes(base string, config images.Config) string {
	dockerfile := "FROM scratch\nCOPY --from=" + base + " / /\n"
	for _, entry := range config.Env {
		if name, value, _ := strings.Cut(entry, "="); !strings.ContainsAny(entry, "\r\n") {
			dockerfile += strings.ReplaceAll(images.EnvInstruction(name, value), "$", `\$`)
		}
	}
	return dockerfile
}

// finishMain finds the user, whom a Feature may have made, and makes the links.
func (b builder) finishMain(ctx context.Context, user string, layout *layout) (err error) {
	main := &b.Main
	if main.Config, err = b.Inspect(ctx, main.Seed); err != nil {
		return err
	}
	main.Config.Labels = nil // they can be large, and every run reads the record
	census, err := takeCensus(ctx, b.shelf, main.Seed)
	if err != nil {
		return err
	}
	if main.User, err = census.account(user); err != nil {
		return err
	}
	main.Name, main.Writable = tag(b.Generation, "box"), census.writable(main.User, b.Place)
	if census.musl && !census.glibc {
		main.Name += "-musl" // the name picks the agent's build
	}
	if b.Stored {
		return b.Tag(ctx, main.Seed, main.Name)
	}
	layout.adoptHome(main.User.Home)
	argv := []string{"/bin/sh", "-c", linkScript, "sh"}
	for _, k := range layout.links {
		argv = append(argv, k.at, k.to)
	}
	return b.run(ctx, docker.Job{Tag: main.Name}, func(*tar.Writer) (string, error) {
		if slices.ContainsFunc(main.Config.Volumes, layout.isInTheWay) {
			return withoutVolumes(main.Seed, main.Config) + images.RunInstruction(argv...), nil
		}
		return asRoot(main.Seed, main.Config) + images.RunInstruction(argv...), nil
	})
}

func (b builder) buildSidecar(ctx context.Context, service devcontainer.Service, tag string) (err error) {
	image := Image{Name: tag, Seed: tag}
	if image.Config, err = b.base(ctx, service, tag); err != nil {
		return err
	}
	census, err := takeCensus(ctx, b.shelf, tag)
	if err != nil {
		return err
	}
	image.User, err = census.serviceAccount(cmp.Or(service.User, image.Config.User), image.Config.Volumes)
	image.Writable = census.writable(image.User, nowhere)
	b.Sidecars[service.Name] = image
	return err
}
