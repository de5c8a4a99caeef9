package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"agentbox/devcontainer/generate"
	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/settle"
	"agentbox/launcher/version"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/profiles"
)

// session is a run whose box is the dev container.
type session struct {
	run   *record.Run
	plan  *plan.Plan
	files *workspace.Workspace
	// git is nil unless the workspace contains its git directory.
	git *gitdir.Private
}

// planSession describes the mounts that compose.yaml gives the dev container. It changes nothing on disk.
func planSession(run *record.Run, profile *profiles.Profile) (s *session, err error) {
	const dir = generate.WorkspaceDir
	s = &session{run: run, plan: &plan.Plan{
		ID: run.ID, Engine: plan.EngineDocker, Workspace: dir, Dir: dir, Command: []string{"devcontainer"},
		User:   plan.User{UID: os.Geteuid(), GID: os.Getegid()},
		Mounts: []plan.Mount{{Kind: plan.Bind, Source: dir, Target: dir, Writable: !profile.ReadOnlyWorkspace, Replicated: true}},
	}}
	if s.files, err = workspace.Plan(workspace.Request{Run: run, Profile: profile, Plan: s.plan, Replica: generate.Replica}); err != nil {
		return nil, err
	}
	if !generate.HasGitDir(dir) {
		if fspath.Taken(dir + "/.git") { // It points outside the gateway's mounts.
			s.plan.Mounts = append(s.plan.Mounts, plan.Mount{Kind: plan.Scratch, Target: dir + "/.git"})
		}
		return s, nil
	}
	s.git, err = gitdir.Plan(gitdir.Options{
		Run: run, User: s.plan.User, ParentDir: filepath.Dir(generate.GitDir), Workspace: dir, ReadOnly: profile.ReadOnlyWorkspace,
		Hidden: s.files.HiddenPaths(), HiddenNames: s.files.HiddenNames(), IsHidden: s.files.WouldHideStored, Nested: s.files.NestedRepos(),
	})
	if err != nil {
		return nil, err
	}
	s.plan.Mounts = append(s.plan.Mounts, s.git.Mounts...)
	return s, nil
}

// policyFile has the profile that the run began with.
func policyFile(run *record.Run) string { return workspace.File(run, "policy.json") }

// beginSession resets the replica and the private git directory. The dev container must be locked out.
func beginSession(ctx context.Context, store record.Store, profile *profiles.Profile, log io.Writer) (*session, error) {
	s, err := planSession(store.Run(record.NewID()), profile)
	if err != nil {
		return nil, err
	}
	if err := s.run.Begin(generate.WorkspaceDir); err != nil {
		return nil, err
	}
	start := record.Start{Time: time.Now(), Version: version.Current(), Plan: s.plan, Rules: record.Rules{HideRoots: profile.HideRoots}}
	encoded, err := json.Marshal(profile)
	if err := errors.Join(err, s.run.SaveStart(start), disk.Replace(policyFile(s.run), encoded, 0o600)); err != nil {
		return nil, err
	}
	if s.git == nil {
		return s, s.files.Prepare(ctx, nil)
	}
	if err := moveRetainedGitDirs(s.run, log); err != nil {
		return nil, err
	}
	if err := s.files.Prepare(ctx, s.git.Repos()); err != nil {
		return nil, err
	}
	return s, s.git.Prepare(ctx, s.files.MapStat)
}

// moveRetainedGitDirs makes room for the run's private git directories. An earlier
// run leaves its own in place if it could not deliver all of their content.
func moveRetainedGitDirs(run *record.Run, log io.Writer) error {
	parent, destination := filepath.Dir(generate.GitDir), filepath.Join(run.Dir, "retained-git")
	dirs, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		source := filepath.Join(parent, dir.Name())
		entries, err := os.ReadDir(source)
		if err != nil || len(entries) == 0 {
			continue // Prepare reports a directory that it cannot use.
		}
		// GitDir is a mount point, which cannot be renamed.
		if err := os.CopyFS(filepath.Join(destination, dir.Name()), os.DirFS(source)); err != nil {
			return message.WithFix(fmt.Errorf("cannot move the previous run's git directory out of %s: %w", source, err), "copy what you need from the volume `git`, and remove that volume")
		}
		for _, entry := range entries {
			if err := disk.RemoveTree(filepath.Join(source, entry.Name())); err != nil {
				return err
			}
		}
		fmt.Fprintln(log, "moved the previous run's git directory to", destination)
	}
	return nil
}

// resumeSession takes up the run in generate.RunFile, and changes nothing in its replica.
func resumeSession(store record.Store, profile *profiles.Profile) (*session, error) {
	id, err := readRunID()
	if err != nil {
		return nil, err
	}
	run := store.Run(id)
	if claimed, err := run.Claim(); !claimed || run.Settled() {
		return nil, errors.Join(fmt.Errorf("run %s has ended or is in use", id), err)
	}
	stored, readErr := os.ReadFile(policyFile(run))
	if encoded, err := json.Marshal(profile); !bytes.Equal(stored, encoded) {
		return nil, errors.Join(errors.New("workspace.json has changed"), readErr, err)
	}
	s, err := planSession(run, profile)
	if err != nil {
		return nil, err
	}
	if err := s.files.Resume(); err != nil || s.git == nil {
		return s, err
	}
	return s, s.git.Resume(s.files.MapStat)
}

// watch synchronizes files and git until stop is called.
func (s *session) watch(abort func(error)) (stop func()) {
	if s.git == nil {
		return s.files.Watch(workspace.WatchHooks{Abort: abort})
	}
	stopFiles := s.files.Watch(workspace.WatchHooks{Abort: abort, SetHidden: s.git.SetHidden})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.git.Watch(ctx, gitdir.WatchHooks{FlushFiles: s.files.Flush, Reconciled: s.files.GitChanged}) })
	return func() {
		cancel()
		running.Wait()
		stopFiles()
	}
}

// finalizeAbandoned ends the runs that an earlier gateway left open. The dev container must be locked out.
func finalizeAbandoned(ctx context.Context, store record.Store) error {
	runs, err := store.Unsettled()
	if err != nil {
		return err
	}
	for _, run := range runs {
		if claimed, err := run.Claim(); !claimed {
			return cmp.Or(err, errStillRunning)
		}
		err := finalizeRun(ctx, run, nil, nil)
		if run.Release(); err != nil {
			return err
		}
	}
	return os.RemoveAll(generate.RunFile)
}

// finalizeRun takes nil for git and files in a process that did not plan the run. The dev container must be locked out.
func finalizeRun(ctx context.Context, run *record.Run, git *gitdir.Private, files *workspace.Workspace) error {
	if err := errors.Join(os.RemoveAll(generate.RunFile), run.SaveResult(record.Result{Time: time.Now(), Outcome: record.Exited})); err != nil {
		return err
	}
	if err := settle.Run(ctx, run, git, files); err != nil {
		return err
	}
	return run.MarkSettled()
}
