package provenance

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir"
)

const (
	maxTips = 512
	// remoteTimeout bounds one question to a remote, and its answer is kept for remoteCacheTime.
	remoteTimeout, remoteCacheTime = 15 * time.Second, 30 * time.Second
)

// Branches knows the commits of a repository that the box did not write: where the host's
// branches stood before the run, and where a remote says that its own stand.
// The exported fields are stored with the run. It is safe for concurrent use.
type Branches struct {
	Top safefs.Path `json:"top"`
	// CommonDir is the same for all worktrees of a repository.
	CommonDir safefs.Path `json:"commonDir"`
	Tips      []string    `json:"tips,omitempty"`
	// Pushable are the globs of the branches that the box may push to, and Writable the directories that it can write.
	Pushable safefs.Globs  `json:"pushable,omitempty"`
	Writable []safefs.Path `json:"writable,omitempty"`

	mutex   sync.Mutex
	repo    *gitdir.Repo
	remotes map[string]remoteState
}

type remoteState struct {
	askedAt time.Time
	// askedFor are the ids that led to the question, and tips has the answer by branch.
	askedFor []string
	tips     map[string]string
}

// ReadBranches notes the tips of repo as they are now. If its refs cannot be read, every protected change is held.
func ReadBranches(ctx context.Context, repo *gitdir.Repo) *Branches {
	b := &Branches{Top: safefs.Path(repo.Top), CommonDir: safefs.Path(repo.CommonDir), repo: repo}
	refs, _ := repo.Refs(ctx)
	seen := map[string]bool{"": true}
	add := func(id string) {
		if !seen[id] && !strings.HasPrefix(id, "ref: ") && len(b.Tips) < maxTips {
			seen[id], b.Tips = true, append(b.Tips, id)
		}
	}
	add(refs.Commit())
	for name, id := range refs {
		if strings.HasPrefix(name, "refs/heads/") { // A remote-tracking ref may be an earlier box's forgery.
			add(id)
		}
	}
	return b
}

// LimitTo drops the tips that are newer than a run that is still live. What its box commits is noted only when it ends.
func (b *Branches) LimitTo(live *Branches) {
	if live.CommonDir == b.CommonDir {
		b.Tips = slices.DeleteFunc(b.Tips, func(id string) bool { return !slices.Contains(live.Tips, id) })
	}
}

func (b *Branches) open() *gitdir.Repo {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.repo == nil {
		b.repo, _ = gitdir.Open(string(b.Top))
	}
	return b.repo
}

// Version is a path's state in a commit. Its zero value is absence.
type Version struct {
	// Mode is git's, and IDs has each name that the content can have.
	Mode string
	IDs  []string
}

// VersionOf describes a small file, a link, or for nil nothing.
func VersionOf(content *safefs.Content) (Version, bool) {
	switch {
	case content == nil:
		return Version{}, true
	case content.Stat.Kind() == safefs.Link:
		return Version{"120000", BlobIDs(content.Data)[:2]}, true
	case content.File != nil || content.Stat.Perm()&0o002 != 0: // No checkout makes a file that everyone can write.
		return Version{}, false
	case content.Stat.Perm()&0o100 != 0:
		return Version{"100755", BlobIDs(content.Data)}, true
	}
	return Version{"100644", BlobIDs(content.Data)}, true
}

// Has reports whether one of the commits has that version at file. What an earlier box committed does not count.
func (b *Branches) Has(file string, version Version, authored *Authored) bool {
	repo := b.open()
	name, inRepo := safefs.Below(file, string(b.Top))
	if repo == nil || !inRepo {
		return false
	}
	byBox := slices.ContainsFunc(version.IDs, func(id string) bool { return authored.has(blobPrefix + id) })
	if !byBox && len(findVersion(repo, b.Tips, name, version)) > 0 {
		return true
	}
	fetched := b.fetchedBranches(repo)
	for _, tip := range findVersion(repo, slices.Collect(maps.Values(fetched)), name, version) {
		for ref, id := range fetched {
			if id == tip && b.isRemoteTip(repo, ref, id) {
				return true
			}
		}
	}
	return false
}

// findVersion picks the commits that have version at name, short of checking the mode of more than a few.
func findVersion(repo *gitdir.Repo, commits []string, name string, version Version) (found []string) {
	if len(commits) == 0 {
		return nil
	}
	var questions []string
	for _, commit := range commits {
		questions = append(questions, commit+"^{tree}", commit+":"+name) // A commit that is missing has no file either.
	}
	ids, _ := lookUpObjects(repo, questions)
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	const maxModeChecks = 4
	checks := 0
	for i := 0; i < len(ids); i += 2 {
		switch commit, id := commits[i/2], ids[i+1]; {
		case ids[i] == "":
		case version.Mode == "" && id == "":
			found = append(found, commit)
		case slices.Contains(version.IDs, id) && checks < maxModeChecks:
			checks++
			if entry, _ := repo.Git(ctx, "", "--literal-pathspecs", "ls-tree", "--full-tree", commit, "--", name); strings.HasPrefix(entry, version.Mode+" ") {
				found = append(found, commit)
			}
		}
	}
	return found
}

// fetchedBranches has the remote-tracking refs, which a box may have forged.
func (b *Branches) fetchedBranches(repo *gitdir.Repo) map[string]string {
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	refs, _ := repo.Refs(ctx)
	fetched := map[string]string{}
	for name, id := range refs {
		if ref, isRemote := strings.CutPrefix(name, "refs/remotes/"); isRemote && !strings.HasPrefix(id, "ref: ") && len(fetched) < maxTips {
			fetched[ref] = id
		}
	}
	return fetched
}

// isRemoteTip asks the remote, with the user's own git, whether REMOTE/BRANCH stands at id.
func (b *Branches) isRemoteTip(repo *gitdir.Repo, ref, id string) bool {
	remote, branch, _ := strings.Cut(ref, "/")
	url := repo.Config().Get("remote", remote, "url")
	local := fspath.Resolve(fspath.From(repo.Top, strings.TrimPrefix(url, "file://")))
	isBoxs := slices.ContainsFunc(b.Writable, func(dir safefs.Path) bool { return fspath.Within(local, string(dir)) }) && fspath.Exists(local)
	if url == "" || isBoxs || b.Pushable.Cover(branch) {
		return false
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	state := b.remotes[remote]
	const maxQuestions = 4 // in remoteCacheTime, however many refs a box forges
	if time.Since(state.askedAt) > remoteCacheTime {
		state.askedAt, state.askedFor = time.Now(), nil
	}
	if state.tips[branch] != id && !slices.Contains(state.askedFor, id) && len(state.askedFor) < maxQuestions {
		state.askedFor, state.tips = append(state.askedFor, id), listRemote(repo, remote)
	}
	if b.remotes == nil {
		b.remotes = map[string]remoteState{}
	}
	b.remotes[remote] = state
	return state.tips[branch] == id
}

func listRemote(repo *gitdir.Repo, remote string) map[string]string {
	ctx, cancel := context.WithTimeout(context.Background(), remoteTimeout)
	defer cancel()
	cmd := repo.UserCommand(ctx, "ls-remote", "--heads", "--", remote)
	// The agent has the terminal, so nothing may ask for a password there or in a window.
	cmd.Env = append(cmd.Env, "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS="+os.DevNull, "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, _ := gitdir.Output(cmd) // Without an answer, the change is held.
	tips := map[string]string{}
	for line := range strings.SplitSeq(output, "\n") {
		if id, branch, found := strings.Cut(line, "\trefs/heads/"); found {
			tips[branch] = id
		}
	}
	return tips
}
