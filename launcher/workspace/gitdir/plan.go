package gitdir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/gitdir/gitconfig"
)

const (
	systemConfig = "/etc/gitconfig"
	// maxMembers bounds the repositories of one box, as a box can declare submodules.
	maxMembers = 500
)

// Options says what a box is given. Paths are absolute and hold no links.
type Options struct {
	Run  *record.Run
	User plan.User
	// Project is the folder for the state of this project.
	Project string
	// ParentDir, if set, holds the private directories instead of Run.Dir. Any that exists must be empty.
	ParentDir string

	Workspace string
	// ReadOnly and Deferred are about the workspace. With Deferred, as for a
	// run on a copy, nothing reaches the host until Apply.
	ReadOnly, Deferred           bool
	WritableRoots, ReadableRoots []string
	// Hidden lists the files and folders that the box sees only as stand-ins.
	// HiddenNames are the names of those whose folders the box can rename.
	Hidden, HiddenNames []string
	// IsHidden reports whether absolutePath is hidden by its name, whether or not it exists. The
	// box's index and stash get no uncommitted content of such a path. It may be nil. It must be
	// safe for concurrent use, and must not wait for a goroutine that calls Hide or Reveal.
	IsHidden func(absolutePath string) bool
	// Nested lists the tops of the other repositories that the box sees.
	Nested []string
}

// Private is the set of private git directories of one box: one for the
// workspace's repository, each writable root that is a repository, and each of
// their submodules and nested worktrees that is checked out. Any other
// repository in sight gets one if its config holds a credential.
type Private struct {
	Mounts []plan.Mount
	Files  []plan.File
	Env    map[string]plan.Value
	// Remotes are those of all the repositories, as Repo.Remotes gives them.
	Remotes []string
	// Notices are for the launch line.
	Notices []string

	options Options
	// mutex guards members and their state between Watch, Hide and Reveal.
	mutex   sync.Mutex
	members []*member
}

// Plan works out the mounts, files and variables that make git work in a box. It changes nothing.
func Plan(options Options) (*Private, error) {
	p := &Private{options: options, Env: map[string]plan.Value{
		"GIT_CONFIG_SYSTEM": {Text: systemConfig},
		// In a box, mounts lie between a folder and its repository's top.
		"GIT_DISCOVERY_ACROSS_FILESYSTEM": {Text: "1"},
	}}
	repo, err := Discover(options.Workspace)
	if err != nil {
		return nil, err
	}
	var own settings
	if repo != nil {
		own, err = repo.settings, p.add(repo, true)
	} else {
		own, err = settingsAround(&gitconfig.Loader{}, nil)
	}
	if err != nil {
		return nil, err
	}
	if err := p.addRoots(); err != nil {
		return nil, err
	}
	if err := p.addNested(); err != nil {
		return nil, err
	}
	p.coverHostDirs()
	p.Files = []plan.File{{Path: systemConfig, Content: boxSystemConfig(own.config, p.Remotes).Format()}}
	if own.config.Bool("commit", "gpgsign") || own.config.Bool("tag", "gpgsign") {
		p.Notices = append(p.Notices, "git signing is off in the box")
	}
	if repo != nil && !fspath.WithinAny(repo.Top, slices.Concat(p.roots(), options.ReadableRoots)) {
		p.Notices = append(p.Notices, "the repository's files outside this folder are not in the box")
	}
	if repo != nil && !options.ReadOnly {
		if hooks := repo.skippedChecks(); len(hooks) > 0 {
			p.Notices = append(p.Notices, "your git hooks ("+strings.Join(hooks, ", ")+") do not run in the box")
		}
	}
	return p, nil
}

func (p *Private) addRoots() error {
	for _, root := range p.options.WritableRoots {
		repo, err := Open(root)
		if err == nil && repo != nil {
			err = p.add(repo, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addNested adds the repositories whose config holds a credential. Any other is
// left as plain files, so that the box can move or remove it.
func (p *Private) addNested() error {
	for _, top := range p.options.Nested {
		own, _ := gitconfig.ReadFile(filepath.Join(top, ".git/config")) // Git cannot use one that does not parse.
		if !slices.ContainsFunc(own, isCredential) {
			continue
		}
		repo, err := Open(top)
		if err == nil && repo != nil {
			err = p.add(repo, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Repos lists the repositories that get a private directory.
func (p *Private) Repos() []*Repo {
	repos := make([]*Repo, len(p.members))
	for i, m := range p.members {
		repos[i] = m.repo
	}
	return repos
}

func (p *Private) roots() []string {
	return append([]string{p.options.Workspace}, p.options.WritableRoots...)
}

// below gives those of paths that lie under dir, relative to it.
func below(dir string, paths []string) []string {
	var found []string
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, dir+"/"); ok {
			found = append(found, rest)
		}
	}
	return found
}

// add plans a repository and its submodules. The box may fetch from its remotes if it is
// vouched for, unlike one that an earlier box may have cloned and listed in .gitmodules.
func (p *Private) add(repo *Repo, vouched bool) error {
	o := p.options
	if slices.ContainsFunc(p.members, func(m *member) bool { return m.repo.Top == repo.Top }) || fspath.WithinAny(filepath.Join(repo.Top, ".git"), o.Hidden) {
		return nil
	}
	m, err := p.newMember(repo)
	if err != nil {
		return err
	}
	repo.boxWrites, m.user, m.hidden, m.hiddenNames = p.roots(), o.User, below(repo.Top, o.Hidden), o.HiddenNames
	m.initialHidden = slices.Clone(m.hidden)
	m.isHiddenName, m.ownerDiffers = o.IsHidden, o.User.UID != os.Geteuid() || o.User.GID != os.Getegid()
	if o.Project != "" {
		m.spare = filepath.Join(o.Project, "spare-"+m.name)
	}
	if fspath.Within(repo.Top, o.Workspace) || fspath.Within(o.Workspace, repo.Top) && !fspath.WithinAny(repo.Top, o.WritableRoots) {
		m.ReadOnly, m.Deferred = o.ReadOnly, o.Deferred
	}
	if !fspath.WithinAny(repo.Top, p.roots()) {
		m.Shown = below(repo.Top, p.roots())
		m.ReadOnly = m.ReadOnly || m.Shown == nil // It lies in a readable root.
		if !fspath.WithinAny(repo.Top, o.ReadableRoots) {
			p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Bind, Source: m.path(".top"), Target: repo.Top, Why: "the repository's top, without its files"})
		}
	}
	if err := p.mount(m); err != nil {
		return err
	}
	if vouched {
		p.Remotes = append(p.Remotes, repo.Remotes()...)
	}
	if err := p.addSubmodules(repo, vouched); err != nil {
		return err
	}
	return p.addNestedWorktrees(repo)
}

func (p *Private) addSubmodules(repo *Repo, vouched bool) error {
	for _, module := range repo.declaredModules() {
		if !fspath.WithinAny(module.top, p.roots()) {
			continue
		}
		submodule, err := Open(module.top)
		// A box can write .gitmodules, so an entry must not bring in a repository from elsewhere.
		if err == nil && submodule != nil && fspath.WithinAny(submodule.CommonDir, []string{repo.CommonDir, filepath.Join(module.top, ".git")}) {
			err = p.add(submodule, vouched && fspath.Within(submodule.CommonDir, repo.CommonDir))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addNestedWorktrees adds the linked worktrees that lie in the working tree, where the box sees their files.
func (p *Private) addNestedWorktrees(repo *Repo) error {
	for _, name := range names(hostFiles(repo.CommonDir), "worktrees") {
		pointer, err := readPath(filepath.Join(repo.CommonDir, "worktrees", name, "gitdir"), "")
		if err != nil || !fspath.Within(pointer, repo.Top) || !fspath.WithinAny(pointer, p.roots()) {
			continue
		}
		if nested, err := Open(filepath.Dir(pointer)); err == nil && nested != nil && nested.CommonDir == repo.CommonDir {
			if err := p.add(nested, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Private) newMember(repo *Repo) (*member, error) {
	if len(p.members) >= maxMembers {
		return nil, message.WithFix(fmt.Errorf("there are more than %d repositories and submodules", maxMembers), "run from a subfolder")
	}
	m := &member{run: p.options.Run, name: memberPrefix + strconv.Itoa(len(p.members)), repo: repo, stagedByBox: map[string]string{}}
	m.Dir, m.ParentDir = m.name, p.options.ParentDir
	p.members = append(p.members, m)
	return m, nil
}
