package transport

import (
	"math"

	"agentbox/launcher/pkg/safefs"
)

func (e encoder) putListing(listing *safefs.Dir) {
	e.putCount(len(listing.Entries))
	for i, entry := range listing.Entries {
		e.putString(entry.Name)
		e.putStat(listing.Stats[i])
	}
}

func (e *Endpoint) receiveListing(in *decoder, dirPath string) *safefs.Dir {
	listing, previous := &safefs.Dir{Path: "."}, ""
	for count := in.getCount(math.MaxInt32); count > 0 && in.err == nil; count-- {
		name, stat := in.getName(), in.getStat()
		if name <= previous {
			in.reject("the name %q after %q", name, previous)
		}
		in.fail(e.reserveEntry(len(dirPath) + len(name)))
		listing.Entries, listing.Stats, previous = append(listing.Entries, safefs.Entry{Name: name, Kind: stat.Kind()}), append(listing.Stats, stat), name
	}
	return listing
}

// listingKey identifies a prefetched listing.
type listingKey struct {
	path string
	id   safefs.ID
}

// PrefetchListings lists the whole tree in one request, for a scan that need not see later changes.
// Until release is called, the first List of each directory is answered from that. After a failure, each List is a request.
func (e *Endpoint) PrefetchListings() (release func()) {
	e.resetUsage()
	err := e.Dial.call(opListTree, e.putRoot, func(in *decoder) error {
		for in.getBool() {
			key := listingKey{in.getPath(), in.getStat().ID}
			in.fail(e.reserveEntry(len(key.path)))
			e.listings.Store(key, e.receiveListing(in, key.path))
		}
		return nil
	})
	if err != nil {
		e.listings.Clear()
	}
	return e.listings.Clear
}

func serveListTree(dir string, out encoder) (respond func(), err error) {
	root, err := safefs.Open(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	scan, err := root.Scan(safefs.Options{Stat: true})
	return func() {
		for _, listing := range scan.Dirs {
			if listing.Unread == 0 {
				out.putBool(true)
				out.putString(listing.Path)
				out.putStat(listing.Stat)
				out.putListing(listing)
			}
		}
		out.putBool(false)
	}, err
}
