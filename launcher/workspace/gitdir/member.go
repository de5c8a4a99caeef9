package gitdir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
)

const (
	formatVersion = 1
	memberPrefix  = "git-"
)

// member is one repository of a run. In the run's folder it has:
//
//	git-N          the private git directory: all of it hostile
//	git-N.state    state as a line of JSON, then base as packed-refs
//	git-N.index    the index that both sides last agreed on
//	git-N.journal.json  the indexJournal
//	git-N.objects  links to the box's objects, for host git to read
//	git-N.top      an empty stand-in for the top, when the box has only a subfolder
type member struct {
	state
	// base holds the values that both sides last agreed on. Until a pass needs them, they are only text.
	base     Refs
	baseText []byte

	run  *record.Run
	name string
	repo *Repo
	// journal is nil until resolveJournal loads it.
	journal *indexJournal
	// hidden lists the paths, relative to the top, at which the box has a placeholder.
	hidden []string

	// The rest is known only to the process that planned the box.
	user   plan.User
	target string
	// spare is where the emptied private directory waits for the next run.
	spare        string
	hiddenNames  []string
	isHiddenName func(absolutePath string) bool
	// initialHidden is hidden as it was planned.
	initialHidden []string
	// hostExcludes is the host's part of the box's info/exclude.
	hostExcludes []byte
	// stagedByBox has, by path, the content that Hide removed from the box's index, which is not an exposure.
	stagedByBox map[string]string
	// unverifiedHidden lists the paths for verifyHiddenPaths.
	unverifiedHidden []string
	mapStat          StatMapper
	ownerDiffers     bool
	// outboundOnly keeps the host's changes out of the private directory; see WatchHooks.Download.
	outboundOnly bool
}

// state is what a later process needs to finish the job.
type state struct {
	Version                int
	Top, GitDir, CommonDir safefs.Path
	BoxWrites              []safefs.Path
	// ParentDir is Options.ParentDir.
	ParentDir string `json:",omitempty"`
	// Dir is the private directory; see boxPath.
	Dir                string
	ReadOnly, Deferred bool
	// Shown is set when the box sees only these folders of the working tree.
	Shown []string
	// Hidden is the stored form of member.hidden.
	Hidden []safefs.Path
	// CommittedHiddenIDs are the blobs that HEAD had for those paths at the start.
	CommittedHiddenIDs []string
	// ExposureChecked is set once checkExposure has run.
	ExposureChecked bool
	// Adopted marks a submodule that the box cloned. It borrows nothing from the host.
	Adopted bool
	Head    string
	// Fingerprint is of the private directory as it was made.
	Fingerprint string
	// BoxIndex and HostIndex stamp the index files as they were last reconciled.
	BoxIndex, HostIndex string
	// Config, Stashes and Operations are what the box started with.
	Config     string
	Stashes    []string
	Operations map[string]string
	// Pending is written before the host's refs move, so that no move goes unrecorded.
	Pending []RefChange
	Summary RepoSummary
	// Retain keeps the private directory, because not all of it could be brought over.
	Retain bool
}

func (m *member) path(suffix string) string { return filepath.Join(m.run.Dir, m.name+suffix) }

// boxPath resolves a name that is relative to the parent of the private directories.
func (m *member) boxPath(name string) string {
	return filepath.Join(cmp.Or(m.ParentDir, m.run.Dir), name)
}

// borrowed is where the box sees the host's objects.
func (m *member) borrowed() string { return plan.OwnDir + "/" + m.name + "/objects" }

// borrowedLFS is beside borrowed, which is where git-lfs looks.
func (m *member) borrowedLFS() string { return filepath.Join(m.borrowed(), "../lfs/objects") }

// openBox opens the private directory so that no link leads out of it.
func (m *member) openBox() (*os.Root, error) {
	mounted, rest, nested := strings.Cut(m.Dir, "/")
	root, err := os.OpenRoot(m.boxPath(mounted))
	if err != nil || !nested {
		return root, err
	}
	defer root.Close()
	return root.OpenRoot(rest + "/.")
}

func (m *member) save() error {
	packed := m.baseText
	if m.base != nil {
		m.Head, packed = m.base[head], m.base.packedText()
	}
	m.Version, m.BoxWrites, m.Hidden = formatVersion, convertPaths[safefs.Path](m.repo.boxWrites), convertPaths[safefs.Path](m.hidden)
	m.Top, m.GitDir, m.CommonDir = safefs.Path(m.repo.Top), safefs.Path(m.repo.GitDir), safefs.Path(m.repo.CommonDir)
	line, err := json.Marshal(&m.state)
	if err != nil {
		return err
	}
	return disk.Replace(m.path(".state"), slices.Concat(line, []byte("\n"), packed), 0o666)
}

// load finds the members that Prepare finished and Settle has not yet removed.
func load(run *record.Run) (*Private, error) {
	p := &Private{options: Options{Run: run}}
	for {
		m := &member{run: run, name: memberPrefix + strconv.Itoa(len(p.members))}
		if err := m.load(); errors.Is(err, fs.ErrNotExist) {
			return p, nil
		} else if err != nil {
			return nil, fmt.Errorf("cannot read %q: %w", m.path(".state"), err)
		}
		p.members = append(p.members, m)
	}
}

func (m *member) load() error {
	data, err := os.ReadFile(m.path(".state"))
	if err != nil {
		return err
	}
	line, packed, _ := bytes.Cut(data, []byte("\n"))
	m.baseText = packed
	if err := json.Unmarshal(line, &m.state); err != nil {
		return err
	}
	if m.Version != formatVersion {
		return fmt.Errorf("it has format %d, from another version of agentbox", m.Version)
	}
	m.repo = &Repo{Top: string(m.Top), GitDir: string(m.GitDir), CommonDir: string(m.CommonDir)}
	m.repo.boxWrites, m.hidden = convertPaths[string](m.BoxWrites), convertPaths[string](m.Hidden)
	return m.repo.loadSettings()
}

func convertPaths[To, From ~string](paths []From) (converted []To) {
	for _, path := range paths {
		converted = append(converted, To(path))
	}
	return converted
}

func (m *member) readBaseIndex() (indexFile, error) {
	return m.repo.readIndex(hostFiles(m.run.Dir), m.name+".index")
}

func (m *member) writeBaseIndex(data []byte) error {
	return disk.Replace(m.path(".index"), data, 0o666)
}

// fingerprint stamps everything in the private directory but its objects. It is empty if there is too much.
func (m *member) fingerprint() string {
	const limit = 16 << 10
	var all strings.Builder
	dir := m.boxPath(m.Dir)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || all.Len() > limit:
			return fs.ErrInvalid
		case path == dir+"/objects":
			return fs.SkipDir
		case !entry.IsDir():
			all.WriteString(path[len(dir):] + " " + stampOf(entry.Info()) + "\n")
		}
		return nil
	})
	if err != nil {
		return ""
	}
	return all.String()
}

// note tells the user, once, of something that was not carried over.
func (m *member) note(format string, args ...any) {
	const maxNotes = 20
	if text := fmt.Sprintf(format, args...); !slices.Contains(m.Summary.Notes, text) && len(m.Summary.Notes) < maxNotes {
		m.Summary.Notes = append(m.Summary.Notes, text)
	}
}

// stamp changes whenever git replaces a file. It is empty for one that is missing.
func stamp(info fs.FileInfo) string {
	if info == nil {
		return ""
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, info.Size(), info.ModTime().UnixNano())
}

func stampOf(info fs.FileInfo, _ error) string { return stamp(info) }
