package devcontainer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer/source"
	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

// Trust is the caller's agreement to build a project's dev container from files
// as they were then. A box can write some of them, and a build is outside any box.
type Trust struct{ dir string }

// Every run reads the first record. The second can be large, and only a build reads it.
const (
	trustedFiles    = "files.json"
	trustedContexts = "contexts.json"
)

// TrustFor is kept in the state folder, which no box can reach.
func TrustFor(dirs profiles.Dirs, workspace string) Trust {
	return Trust{filepath.Join(dirs.Project(workspace), "devcontainer-trust")}
}

// Given reports whether any version of the files was trusted.
func (t Trust) Given() bool { return fspath.Taken(filepath.Join(t.dir, trustedFiles)) }

// load takes a damaged record to cover nothing.
func (t Trust) load(name string) (trusted source.Digests) {
	if disk.Load(filepath.Join(t.dir, name), &trusted) != nil {
		return nil
	}
	return trusted
}

// Pending lists the files that describe p and are new or have changed.
func (t Trust) Pending(p *Project) []string {
	trusted := t.load(trustedFiles)
	pending := p.Tree.Digests.NotIn(trusted)
	// Without a lockfile or a .dockerignore, the same files build something else.
	for name := range trusted {
		limits := strings.HasSuffix(name, "-lock.json") || strings.HasSuffix(name, ".dockerignore")
		if _, read := p.Tree.Digests[name]; limits && !read {
			pending = append(pending, name)
		}
	}
	slices.Sort(pending)
	return pending
}

// PendingContexts is Pending for the files that builds are sent.
func (t Trust) PendingContexts(contexts source.Digests) []string {
	return contexts.NotIn(t.load(trustedContexts))
}

// Refuse is the error for pending files, or nil without any.
func Refuse(pending []string) error {
	if len(pending) == 0 {
		return nil
	}
	return message.WithFix(
		fmt.Errorf("building a dev container runs its code as root, with an open network, and you have not trusted this version of %s", message.Few(pending, 8)),
		"read it and run `agentbox trust`, or choose with --image: `devcontainer` for this once, or another")
}

// Grant trusts the files as they were read, whatever they say by now.
func (t Trust) Grant(p *Project, contexts source.Digests) error {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	return errors.Join(disk.SaveDurably(filepath.Join(t.dir, trustedContexts), contexts), disk.SaveDurably(filepath.Join(t.dir, trustedFiles), p.Tree.Digests))
}

// Revoke forgets what was trusted.
func (t Trust) Revoke() error { return os.RemoveAll(t.dir) }
