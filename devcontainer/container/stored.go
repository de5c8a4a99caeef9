package container

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"agentbox/devcontainer/source"
	"agentbox/images"
	"agentbox/images/unpack"
)

// shelf is where a dev container's images are kept: in the daemon, or in the native engine's store.
type shelf interface {
	// Inspect describes an image, and pulls it first if need be.
	Inspect(ctx context.Context, name string) (images.Config, error)
	Tag(ctx context.Context, name, tag string) error
	WithFiles(ctx context.Context, name string, use func(images.Files) error) error
}

// Fetch gets an image into the native engine's store.
type Fetch func(ctx context.Context, name string) (*images.Held, error)

// stored is the shelf that needs no daemon. Its images cannot be changed, so their links are mounts.
type stored struct {
	images.Store
	// fetch is nil where only a build's own images are asked for.
	fetch Fetch
}

func (s stored) with(ctx context.Context, name string, use func(*images.Held, images.Details) error) (err error) {
	var held *images.Held
	if s.fetch != nil {
		held, err = s.fetch(ctx, name)
	} else if held = s.Hold(name); held == nil {
		err = fmt.Errorf("the image %s has been removed", name)
	}
	if err != nil {
		return err
	}
	defer held.Release()
	details, err := held.Details()
	if err != nil {
		return err
	}
	return use(held, details)
}

func (s stored) Inspect(ctx context.Context, name string) (config images.Config, err error) {
	err = s.with(ctx, name, func(_ *images.Held, details images.Details) error {
		config = details.Config
		return nil
	})
	return config, err
}

func (s stored) Tag(ctx context.Context, name, tag string) error {
	return s.with(ctx, name, func(held *images.Held, _ images.Details) error { return s.Name(held, tag) })
}

func (s stored) WithFiles(ctx context.Context, name string, use func(images.Files) error) error {
	return s.with(ctx, name, func(held *images.Held, details images.Details) error {
		root, err := os.OpenRoot(held.Root)
		if err != nil {
			return err
		}
		defer root.Close()
		return use(storedFiles{root, details.Owners})
	})
}

type storedFiles struct {
	root   *os.Root
	owners map[string]unpack.Owner
}

func (f storedFiles) Walk(_ context.Context, visit func(*tar.Header, io.Reader) error) error {
	return fs.WalkDir(f.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		header := &tar.Header{Name: name}
		if owner := f.owners[name]; entry.IsDir() {
			header.Typeflag, header.Uid, header.Gid, header.Mode = tar.TypeDir, owner.UID, owner.GID, owner.Mode
		}
		if !entry.Type().IsRegular() {
			return visit(header, strings.NewReader(""))
		}
		file, err := f.root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		return visit(header, file)
	})
}

func (f storedFiles) Folder(_ context.Context, path string) (io.ReadCloser, error) {
	name, err := unpack.Resolve(f.root, path)
	if err != nil {
		return nil, err
	}
	return source.Stream(func(archive *tar.Writer) error {
		folder, err := f.root.OpenRoot(name)
		if err != nil {
			return nil //nolint:nilerr // the image has no such folder
		}
		defer folder.Close()
		return archive.AddFS(folder.FS())
	}), nil
}
