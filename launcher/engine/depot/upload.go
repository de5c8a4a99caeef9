package depot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/transport"
)

func (s Site) getManifestPath() string { return filepath.Join(s.getStateDir(), "manifest.json") }

// pendingSeed is a Seed, with the range of the upload's entries that are its.
type pendingSeed struct {
	*filesync.Seed
	start, end int
}

// Upload sends the files that Pack has listed, in one stream.
func (c *Client) Upload(ctx context.Context, manifest *Manifest) error {
	connection := c.getConnection()
	defer context.AfterFunc(ctx, connection.close)()
	if err := c.upload(manifest); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("cannot copy the box's files to where it runs: %w", connection.explain(err))
	}
	return nil
}

func (c *Client) upload(manifest *Manifest) error {
	c.quota.limits.TotalBytes = max(c.quota.limits.TotalBytes, manifest.maxAddedBytes)
	var seeds []pendingSeed
	var stored []*volume
	stats, err := transport.Upload(c.dial, func(sendEntry func(string, *safefs.Content) error) error {
		entryCount := 0
		send := func(name string, content *safefs.Content) error { entryCount++; return sendEntry(name, content) }
		for _, point := range manifest.MountPoints { // They come first, so that no link can take the path of one.
			stat := safefs.NewStat(safefs.File, 0o644, 0, 0)
			if point.IsDir {
				stat = safefs.NewStat(safefs.Directory, 0o755, 0, 0)
			}
			if err := send(point.Path, &safefs.Content{Stat: stat}); err != nil {
				return err
			}
		}
		for _, v := range manifest.volumes {
			seed := pendingSeed{start: entryCount}
			if v.IsDir {
				seed.start++ // The root is no entry of a Seed.
			}
			if v.Mode != static {
				m, err := c.openMirror(v)
				if err != nil {
					return err
				}
				seed.Seed = m.NewSeed()
			}
			if err := v.sendEntries(send, seed.Seed); err != nil {
				return err
			} else if seed.end = entryCount; v.Mode != static {
				seeds, stored = append(seeds, seed), append(stored, v)
			}
		}
		return nil
	})
	for _, seed := range seeds {
		if err == nil {
			err = seed.Commit(stats[seed.start:seed.end])
		}
	}
	if err != nil {
		return err
	}
	return c.site.saveManifest(stored)
}

// saveManifest also makes the Bases durable, without which no change of the box's could be told from the upload.
func (s Site) saveManifest(volumes []*volume) error {
	if err := os.MkdirAll(s.getStateDir(), 0o700); err != nil {
		return err
	}
	var paths []string
	err := filepath.WalkDir(s.getStateDir(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() != "text" { // Without that, only a merge is lost.
			paths = append(paths, path)
		}
		return err
	})
	if err := errors.Join(err, disk.Sync(paths...)); err != nil {
		return err
	}
	return disk.SaveDurably(s.getManifestPath(), volumes)
}

// sendEntries records each entry in seed, which may be nil.
func (v *volume) sendEntries(send func(string, *safefs.Content) error, seed *filesync.Seed) error {
	root, err := safefs.Open(v.getRoot(v.Source))
	if err != nil {
		return err
	}
	defer root.Close()
	defer func() { v.entries = nil }()
	for _, e := range v.entries {
		readTime := time.Now()
		content, err := readEntry(root, e)
		// What the caller cannot read, a box on this machine could not have read either.
		if v.IsDir && (safefs.Missing(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, safefs.ErrChanged)) {
			continue
		} else if err != nil {
			return err
		}
		copyPath := string(v.Path)
		if v.IsDir {
			copyPath = path.Join(copyPath, e.name)
		}
		if seed != nil && e.name != "." {
			seed.Add(e.name, content, readTime)
		} else if content.Stat.Mode &^= 0o7000; content.Stat.Kind() == safefs.Directory {
			content.Stat.Mode |= 0o700
		}
		err = send(copyPath, content)
		if content.Close(); err != nil {
			return err
		}
	}
	return nil
}

// readEntry takes a file's present version, if it has changed since it was listed.
func readEntry(root *safefs.Root, e entry) (*safefs.Content, error) {
	const maxAttempts = 5
	for attempt, stat := 1, e.stat; ; attempt++ {
		content, err := root.ReadContent(e.name, stat, true)
		if !errors.Is(err, safefs.ErrChanged) || attempt == maxAttempts {
			return content, err
		}
		if stat, err = root.Stat(e.name); err != nil {
			return nil, err
		} else if stat.Kind() != e.stat.Kind() {
			return nil, fmt.Errorf("%q: %w", root.Abs(e.name), safefs.ErrChanged)
		}
	}
}
