package transport

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/pkg/safefs"
)

// GitState describes a git directory without its objects.
type GitState struct {
	// Digest differs after each change to a ref, the index or another file.
	Digest string
	// Locked means that a git command is in progress.
	Locked bool
	// Time is by the Server's clock, in nanoseconds, and precedes the inspection.
	Time int64
}

// InObjectStore reports whether a path in a git directory is, or lies in, the objects of git, of LFS or of a submodule.
func InObjectStore(path string) bool {
	names := strings.Split(path, "/")
	index := slices.Index(names, "objects")
	return index >= 0 && !slices.Contains(names[:index], "refs")
}

// InspectGit takes the Endpoint's root for a git directory.
func (e *Endpoint) InspectGit() (state GitState, err error) {
	err = e.Dial.call(opInspectGit, e.putRoot, func(in *decoder) error {
		state = GitState{string(in.getBytes(sha256.Size)), in.getBool(), in.getInt()}
		return nil
	})
	return state, err
}

func (e encoder) putGitState(state GitState) {
	e.putString(state.Digest)
	e.putBool(state.Locked)
	e.putInt(state.Time)
}

func inspectGit(gitDir string) (GitState, error) {
	state := GitState{Time: time.Now().UnixNano()}
	root, err := safefs.Open(gitDir)
	if err != nil {
		return state, err
	}
	defer root.Close()
	scan, err := root.Scan(safefs.Options{Stat: true, Skip: func(dir string, _ safefs.ID) bool { return InObjectStore(dir) }})
	if err != nil {
		return state, err
	}
	digest := sha256.New()
	for _, dir := range scan.Dirs {
		for i, stat := range dir.Stats {
			if name := dir.Join(dir.Entries[i].Name); strings.HasSuffix(name, ".lock") {
				state.Locked = true
			} else if stat.Kind() != safefs.Directory {
				fmt.Fprintf(digest, "%q %v\n", name, stat)
			}
		}
	}
	state.Digest = string(digest.Sum(nil))
	return state, nil
}
