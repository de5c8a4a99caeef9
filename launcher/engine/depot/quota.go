package depot

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/transport"
)

var defaultLimits = transport.Limits{EntryCount: 2_000_000, PathBytes: 256 << 20, FileBytes: 16 << 30, TotalBytes: 64 << 30}

// quota bounds what a depot adds to this machine in a whole run. It measures local files, as the depot's Stats may be false.
type quota struct {
	limits transport.Limits

	mutex                            sync.Mutex
	entryCount, pathBytes, diskBytes int64
}

// measure returns what change adds.
func measure(change journal.Change) (entryCount, diskBytes int64) {
	if change.Before.Kind() != 0 {
		entryCount, diskBytes = -1, -min(change.Before.Size, change.Before.AllocatedBytes())
	}
	if change.After == nil {
		return entryCount, diskBytes
	}
	var spooled syscall.Stat_t
	if file := change.After.File; file != nil && syscall.Fstat(int(file.Fd()), &spooled) == nil {
		diskBytes += spooled.Blocks * 512
	}
	return entryCount + 1, diskBytes + int64(len(change.After.Data))
}

// add counts change, or with a sign of -1 takes that back. It reports whether the totals are within the limits.
func (q *quota) add(change journal.Change, sign int64) bool {
	entryCount, diskBytes := measure(change)
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.entryCount += sign * entryCount
	q.pathBytes += sign * entryCount * int64(len(change.Path))
	q.diskBytes += sign * diskBytes
	return q.entryCount <= q.limits.EntryCount && q.pathBytes <= q.limits.PathBytes && q.diskBytes <= q.limits.TotalBytes
}

// reserve counts all of changes or none.
func (q *quota) reserve(changes ...journal.Change) error {
	fits := true
	for _, change := range changes {
		fits = q.add(change, 1)
	}
	if fits {
		return nil
	}
	for _, change := range changes {
		q.add(change, -1)
	}
	return fmt.Errorf("%w of %d GiB, or of %d files with %d MiB for their names", filesync.ErrGrowthLimit, q.limits.TotalBytes>>30, q.limits.EntryCount, q.limits.PathBytes>>20)
}

// meteredEndpoint is a volume's source. It counts writes against the quota, and notes those that fail.
type meteredEndpoint struct {
	filesync.Endpoint
	mirror *mirror
}

type meteredDirectory struct {
	filesync.Directory
	mirror *mirror
}

func (e meteredEndpoint) Open() (filesync.Directory, error) {
	dir, err := e.Endpoint.Open()
	if err != nil {
		return nil, err
	}
	return meteredDirectory{dir, e.mirror}, nil
}

func (d meteredDirectory) OpenDirectory(name string, stat safefs.Stat) (filesync.Directory, error) {
	dir, err := d.Directory.OpenDirectory(name, stat)
	if err != nil {
		return nil, err
	}
	return meteredDirectory{dir, d.mirror}, nil
}

func (d meteredDirectory) Apply(changes []journal.Change, verify func() error) []journal.Result {
	quota := d.mirror.client.quota
	if err := quota.reserve(changes...); err != nil {
		return slices.Repeat([]journal.Result{{Err: err}}, len(changes))
	}
	results := d.Directory.Apply(changes, verify)
	for i, result := range results {
		if result.Err != nil {
			quota.add(changes[i], -1)
		}
		// A continuous volume's file that is refused arrives all the same, in the quarantine.
		isRefused := !isRemoteError(result.Err) && (errors.Is(result.Err, fs.ErrPermission) || errors.Is(result.Err, syscall.EROFS))
		if isDiskFull(result.Err) || errors.Is(result.Err, syscall.EIO) || isRefused && d.mirror.Mode != continuous {
			d.mirror.noteError(&d.mirror.writeErr, result.Err)
		}
	}
	return results
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func isRemoteError(err error) bool {
	_, remote := errors.AsType[*transport.Error](err)
	return remote
}
