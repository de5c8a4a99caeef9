// Package workspace gives a box its files. The box works on a replica of each
// root, and a synchronizer journals what crosses to the user's tree, so a hidden
// file never enters, a protected one never leaves, and every run can be undone.
//
//	w, err := workspace.Plan(request) // adds mounts to the Plan, and changes nothing on disk
//	err = w.Prepare(ctx, repos)       // fills the replicas
//	instance := w.Instantiate(plan)   // what the engine mounts
//	stop := w.Watch(hooks)
//	err = w.Deliver(ctx)              // once the box has gone; in a later process, after workspace.Load
//	err = w.Finalize(ctx)             // once git's refs have crossed too
package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"agentbox/launcher/disk"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/policy"
	"agentbox/launcher/workspace/provenance"
	"agentbox/launcher/workspace/quarantine"
	"agentbox/launcher/workspace/replica"
	"agentbox/profiles"
)

// Request is what a run asks of its files.
type Request struct {
	Run     *record.Run
	Profile *profiles.Profile
	Plan    *plan.Plan
	// Copy defers the delivery of the workspace's changes until apply.
	Copy bool
	// DropJournal removes what undo needs when the run ends.
	DropJournal bool
	// Replica, if set, is the workspace's replica instead of one from the pool. No other run may be using it.
	Replica replica.Replica
}

// Workspace is the files of one run.
type Workspace struct {
	state
	run        *record.Run
	roots      []*root
	quarantine *quarantine.Store
	authored   *provenance.Authored
	committed  *provenance.Committed
	watcher    dirwatch.Watcher
	// prepared is set once state is stored, and recovering in a process that did not plan the run.
	prepared, recovering bool
	overLimit            bool

	mutex sync.Mutex
	// stripped are the files that lost a setuid or setgid bit, and maskedLater those that became hidden during the run.
	stripped    []safefs.Path
	maskedLater map[string]bool
	setHidden   func(file string, hidden bool) error

	// The rest is only in the process that planned the run.
	request     Request
	hidden      []policy.Hidden
	nestedRepos []string
	sharedRepos []*gitdir.Repo
	privateDirs []string
	notes       []string
}

// state is what a later process needs to finalize the run.
type state struct {
	Workspace safefs.Path `json:"workspace"`
	Copy      bool        `json:"copy,omitempty"`
	// Unboxed is set on the host engine, where the command writes the user's tree itself.
	Unboxed     bool `json:"unboxed,omitempty"`
	DropJournal bool `json:"dropJournal,omitempty"`
	// Boot tells whether the machine has restarted, which can leave a replica's files cut short.
	Boot           string                 `json:"boot"`
	MaxGrowthBytes int64                  `json:"maxGrowthBytes,omitempty"`
	Roots          []storedRoot           `json:"roots"`
	Hiding         *policy.Hiding         `json:"hiding"`
	Branches       []*provenance.Branches `json:"branches,omitempty"`
	NotCovered     []Omission             `json:"notCovered,omitempty"`
}

type storedRoot struct {
	policy.Rules
	Replica safefs.Path `json:"replica"`
}

// root is a directory or a single file of the host that the box has a replica of.
type root struct {
	storedRoot
	policy       *policy.Policy
	journal      *journal.Journal
	base         *filesync.Base
	synchronizer *filesync.Synchronizer
	recovery     filesync.Recovery
	// scan is from planning, and is dropped once the replica is filled.
	scan      *safefs.Scan
	sizeBytes int64
}

// target is the root's path, on the host and in the box.
func (r *root) target() string { return filepath.Join(string(r.Root), string(r.Only)) }

func (r *root) replica() replica.Replica { return replica.Replica(r.Replica) }

// File names one of the things kept for a run.
func File(run *record.Run, name string) string { return filepath.Join(run.Dir, "workspace-"+name) }

const (
	stateFile   = "roots.json"
	summaryFile = "summary.json"
	// PositionFile has the journal.Side that an undo or an apply last reached.
	PositionFile = "position.json"
)

// JournalDir has the journal of the root with that index in Summary.Roots.
func JournalDir(run *record.Run, index int) string { return File(run, "journal-"+strconv.Itoa(index)) }

func newWorkspace(run *record.Run) *Workspace {
	w := &Workspace{run: run, quarantine: quarantine.New(run.Dir), maskedLater: map[string]bool{}}
	w.committed = &provenance.Committed{Prefetch: func(name string) bool { return w.Hiding.HasSecretName("/" + name) }}
	return w
}

// connectHiding comes once the state has its Workspace and Hiding.
func (w *Workspace) connectHiding() {
	w.authored = Authored(w.run, w.Workspace)
	w.Hiding.IsCommitted, w.Hiding.IsAuthored = w.committed.HasContent, w.authored.HasFile
}

// Authored is the record of what the boxes of the project in the directory workspace wrote.
func Authored(run *record.Run, workspace safefs.Path) *provenance.Authored {
	return provenance.NewAuthored(run.Store().Dirs.Project(string(workspace)))
}

// Load takes up a run whose launcher has gone, or reads one that is live.
func Load(run *record.Run) (*Workspace, error) {
	w := newWorkspace(run)
	w.recovering = true
	if err := disk.Load(File(run, stateFile), &w.state); errors.Is(err, os.ErrNotExist) {
		return w, nil
	} else if err != nil {
		return nil, err
	}
	w.prepared = true
	w.connectHiding()
	for _, stored := range w.Roots {
		w.roots = append(w.roots, &root{storedRoot: stored})
	}
	return w, nil
}

// Notes are for the launch line.
func (w *Workspace) Notes() []string { return w.notes }

// findRoot returns the innermost root that holds file, and the file's path in it.
func (w *Workspace) findRoot(file string) (found *root, name string) {
	for _, r := range w.roots {
		if _, below := safefs.Below(file, r.target()); below && (found == nil || len(r.target()) > len(found.target())) {
			found = r
		}
	}
	if found != nil {
		name, _ = safefs.Below(file, string(found.Root))
	}
	return found, name
}

// relative shortens a path in the workspace.
func (s *state) relative(file string) safefs.Path {
	if name, ok := safefs.Below(file, string(s.Workspace)); ok {
		return safefs.Path(name)
	}
	return safefs.Path(file)
}

// Few names the first few of a list, and counts the rest.
func Few(paths []safefs.Path) string { return message.Few(paths, 3) }
