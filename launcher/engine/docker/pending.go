package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
)

// A daemon completes a create request even if its client has exited, possibly after
// the run's cleanup. So each request has a marker, which its sender holds locked
// and removes on the reply. An unlocked marker names a container that may yet appear.
const (
	// maxCreateDuration is how long a marker waits for its container.
	maxCreateDuration = 10 * time.Minute
	// orphanRemovalTimeout keeps an unresponsive daemon from stalling unrelated commands.
	orphanRemovalTimeout = 5 * time.Second
)

func (e Engine) getMarkerDir() string { return filepath.Join(e.Cache, "pending-containers") }

// createContainer is ContainerCreate for a name that no other process uses.
func (e Engine) createContainer(ctx context.Context, d daemon, name string, config *container.Config, host *container.HostConfig) (container.CreateResponse, error) {
	marker := filepath.Join(e.getMarkerDir(), name)
	if err := os.MkdirAll(marker, 0o700); err != nil {
		return container.CreateResponse{}, fmt.Errorf("cannot record the request: %w", err)
	}
	lock, err := disk.Lock(marker, unix.LOCK_EX)
	if err != nil {
		return container.CreateResponse{}, fmt.Errorf("cannot record the request: %w", err)
	}
	defer lock.Close()
	created, err := d.ContainerCreate(ctx, config, host, nil, nil, name)
	if err != nil && ctx.Err() != nil {
		return created, err // cancelled before the reply
	}
	return created, errors.Join(err, os.RemoveAll(marker))
}

// RemoveOrphans removes the containers whose create request outlived its sender. A failure is retried by the next call.
func (e Engine) RemoveOrphans(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, orphanRemovalTimeout)
	defer cancel()
	markers, _ := os.ReadDir(e.getMarkerDir())
	for _, marker := range markers {
		removeOrphan(ctx, filepath.Join(e.getMarkerDir(), marker.Name()))
	}
}

func removeOrphan(ctx context.Context, marker string) {
	lock, err := disk.Lock(marker, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return
	}
	defer lock.Close()
	// The sender may have removed the marker between the open and the flock. Its container is then in use.
	locked, _ := lock.Stat()
	if current, err := os.Stat(marker); err != nil || !os.SameFile(locked, current) {
		return
	}
	if removeExisting(ctx, filepath.Base(marker)) == nil || time.Since(locked.ModTime()) > maxCreateDuration {
		_ = os.Remove(marker)
	}
}

// removeExisting fails if the container does not exist.
func removeExisting(ctx context.Context, name string) error {
	d, err := connect(ctx)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.ContainerRemove(ctx, name, container.RemoveOptions{RemoveVolumes: true})
}
