package transport

import (
	"cmp"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
)

// These bound one request for small files.
const (
	maxReadFiles = 1024
	maxReadBytes = safefs.MaxInlineBytes
)

// directory is a filesync.Directory. Opening and watching it cost no round trip.
type directory struct {
	endpoint *Endpoint
	path     string
	// stat identifies the directory, so that a request fails with safefs.ErrChanged once another has its path.
	stat safefs.Stat
	// watchPending makes the next request add a watch first.
	watchPending atomic.Bool

	readMutex sync.Mutex
	// announced are the files that Read will be asked for, and prefetched those of the last request.
	announced  []fileVersion
	prefetched map[fileVersion]readResult
}

type fileVersion struct {
	name string
	stat safefs.Stat
}

type readResult struct {
	content *safefs.Content
	err     error
}

func (d *directory) call(op operation, send func(encoder), receive func(*decoder) error) error {
	return d.endpoint.Dial.call(op, func(out encoder) {
		d.endpoint.putRoot(out)
		out.putString(d.path)
		out.putStat(d.stat)
		if out.putBool(d.watchPending.Swap(false)); send != nil {
			send(out)
		}
	}, receive)
}

func (d *directory) List() (*safefs.Dir, error) {
	if prefetched, found := d.endpoint.listings.LoadAndDelete(listingKey{d.path, d.stat.ID}); found {
		return prefetched.(*safefs.Dir), nil
	}
	var listing *safefs.Dir
	err := d.call(opList, nil, func(in *decoder) error {
		listing = d.endpoint.receiveListing(in, d.path)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return listing, nil
}

func (d *directory) Lookup(names ...string) ([]safefs.Stat, error) {
	if d.path == "." && d.stat.Kind() != 0 && slices.Equal(names, []string{"."}) {
		return []safefs.Stat{d.stat}, nil // Open has just asked.
	}
	stats := make([]safefs.Stat, len(names))
	err := d.call(opLookup, func(out encoder) {
		out.putCount(len(names))
		for _, name := range names {
			out.putString(name)
		}
	}, func(in *decoder) error {
		for i := range stats {
			stats[i] = in.getStat()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stats, nil
}

func (d *directory) OpenDirectory(name string, stat safefs.Stat) (filesync.Directory, error) {
	return &directory{endpoint: d.endpoint, path: path.Join(d.path, name), stat: stat}, nil
}

// Prefetch implements filesync.Prefetcher.
func (d *directory) Prefetch(names []string, stats []safefs.Stat) {
	d.readMutex.Lock()
	defer d.readMutex.Unlock()
	d.announced = nil
	for i, stat := range stats {
		if stat.Kind() == safefs.Link || stat.Kind() == safefs.File && !isLarge(stat) {
			d.announced = append(d.announced, fileVersion{names[i], stat})
		}
	}
}

func (d *directory) Read(name string, expected safefs.Stat, allowGrowth bool) (*safefs.Content, error) {
	file := fileVersion{name, expected}
	if expected.Kind() != safefs.File && expected.Kind() != safefs.Link {
		return &safefs.Content{Stat: expected}, nil
	} else if isLarge(expected) {
		result := d.readFiles([]fileVersion{file}, allowGrowth)[file]
		return result.content, result.err
	}
	d.readMutex.Lock()
	defer d.readMutex.Unlock()
	if _, found := d.prefetched[file]; !found {
		d.prefetched = d.readFiles(d.takeBatch(file), allowGrowth)
	}
	result := d.prefetched[file]
	delete(d.prefetched, file)
	return result.content, result.err
}

// takeBatch returns first, and announced files that follow it.
func (d *directory) takeBatch(first fileVersion) []fileVersion {
	start := slices.Index(d.announced, first)
	if start < 0 {
		return []fileVersion{first}
	}
	end := start
	for byteCount := int64(0); end < len(d.announced) && end-start < maxReadFiles && byteCount < maxReadBytes; end++ {
		byteCount += min(d.announced[end].stat.Size, maxReadBytes)
	}
	batch := d.announced[start:end]
	d.announced = d.announced[end:]
	return batch
}

// readFiles has a result for each of files, or else for the first. allowGrowth is about the first.
func (d *directory) readFiles(files []fileVersion, allowGrowth bool) map[fileVersion]readResult {
	results := map[fileVersion]readResult{}
	var reserve func(int64) error
	var err error
	if isLarge(files[0].stat) {
		reserve, err = d.endpoint.reserveFile(path.Join(d.path, files[0].name), files[0].stat)
	}
	if err == nil {
		err = d.call(opRead, func(out encoder) {
			out.putCount(len(files))
			for i, file := range files {
				out.putString(file.name)
				out.putStat(file.stat)
				out.putBool(allowGrowth && i == 0)
			}
		}, func(in *decoder) error {
			for _, file := range files {
				result := readResult{err: in.getStatus()}
				if result.err == nil {
					result.content = in.getContent(file.stat, d.endpoint.SpoolDir, reserve)
					if result.err = in.getStatus(); result.err != nil {
						result.content.Close()
						result.content = nil
					}
				}
				results[file] = result
			}
			return nil
		})
	}
	if err != nil {
		return map[fileVersion]readResult{files[0]: {err: err}}
	}
	return results
}

func (d *directory) IsOpenForWriting(name string) (open bool) {
	err := d.call(opIsOpenForWriting, func(out encoder) { out.putString(name) }, func(in *decoder) error {
		open = in.getBool()
		return nil
	})
	return open || err != nil
}

func (d *directory) MakeReadable(name string, stat safefs.Stat) error {
	return d.call(opMakeReadable, func(out encoder) { out.putString(name); out.putStat(stat) }, nil)
}

// Apply calls verify once the content is sent, and the Server gets the result with the request.
func (d *directory) Apply(changes []journal.Change, verify func() error) []journal.Result {
	results := make([]journal.Result, len(changes))
	var localErr error
	err := d.call(opApply, func(out encoder) {
		out.putCount(len(changes))
		for _, change := range changes {
			out.putString(path.Base(change.Path))
			out.putStat(change.Before)
			out.putBool(change.InPlace)
			if out.putBool(change.After != nil); change.After != nil {
				out.putStat(change.After.Stat)
				localErr = cmp.Or(localErr, out.putContent(change.After))
			}
		}
		if out.putBool(verify != nil); verify != nil && localErr == nil {
			localErr = verify()
		}
		out.putStatus(localErr)
	}, func(in *decoder) error {
		for i := range results {
			if results[i].Err = in.getStatus(); results[i].Err == nil {
				results[i].Stat = in.getStat()
			}
		}
		return nil
	})
	if err = cmp.Or(localErr, err); err != nil {
		for i := range results {
			results[i] = journal.Result{Err: err}
		}
	}
	return results
}

func (d *directory) RemoveAll(name string) error {
	return d.call(opRemoveAll, func(out encoder) { out.putString(name) }, nil)
}

// Watch assumes success. A failure arrives as a lost event, and Watch is false from then on.
func (d *directory) Watch(string) bool {
	d.watchPending.Store(true)
	return !d.endpoint.unwatched.Load()
}

func (d *directory) Close() {
	if d.watchPending.Load() {
		_ = d.call(opWatch, nil, nil) // It fails if the directory has gone, which its parent's watch reports.
	}
}
