package gitdir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

var errNoGit = errors.New("git is not on PATH")

// Command prepares host git for this repository so that it starts no other
// program: no hook, file monitor, filter, signer or transport, and nothing from
// the workspace's part of PATH. Use plumbing, and --ignore-submodules where it
// applies. Append to Env to override GIT_INDEX_FILE, GIT_DIR and the like.
func (r *Repo) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := r.UserCommand(ctx, args...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, "GIT_CONFIG_COUNT=") })
	cmd.Env = append(cmd.Env, "GIT_DIR="+r.GitDir, "GIT_WORK_TREE="+r.Top, "LC_ALL=C", "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1",
		"GIT_NO_REPLACE_OBJECTS=1", "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0")
	if r.objects != "" {
		cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+r.objects)
	}
	count := 0
	set := func(key, value string) {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, value))
		count++
	}
	for _, e := range r.ConfigOnAnyBranch() {
		switch {
		case e.Section == "filter":
			set(e.Key(), "")
		case e.Section == "hook" && e.Name == "command":
			set("hook."+e.Subsection+".enabled", "false")
		}
	}
	set("core.fsync", "added") // the box's copy of its objects and refs is deleted next
	set("commit.gpgSign", "false")
	set("log.showSignature", "false")
	cmd.Env = append(cmd.Env, fmt.Sprint("GIT_CONFIG_COUNT=", count))
	// In a group of its own, git finishes and drops its locks even if ours is killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// WithObjects is the repository with another object store, or for "" its own.
func (r *Repo) WithObjects(dir string) *Repo {
	other := *r
	other.objects = dir
	return &other
}

// UserCommand is host git with the caller's filters, transports and
// credentials, but without hooks. It is only for files that no box has written.
func (r *Repo) UserCommand(ctx context.Context, args ...string) *exec.Cmd {
	path := plan.TrustedPath(append([]string{r.Top}, r.boxWrites...))
	program := slices.IndexFunc(path, func(dir string) bool { _, err := exec.LookPath(dir + "/git"); return err == nil })
	cmd := exec.CommandContext(ctx, "/git", append([]string{
		"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
		"-c", "submodule.recurse=false", "--no-pager",
	}, args...)...)
	if program < 0 {
		cmd.Err = message.WithFix(errNoGit, "install git 2.31 or later")
	} else {
		cmd.Path, cmd.Args[0] = path[program]+"/git", "git"
	}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), redirectsGit), "PATH="+strings.Join(path, ":"))
	if cmd.Dir = r.Top; !fspath.Taken(r.Top) {
		cmd.Dir = r.GitDir
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets git remove its locks
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// redirectsGit spots variables such as GIT_INDEX_FILE, which a calling hook may have set.
func redirectsGit(variable string) bool {
	name, isGit := strings.CutPrefix(variable, "GIT_")
	return isGit && !slices.ContainsFunc([]string{"CONFIG_", "SSH", "SSL_", "ASKPASS=", "EXEC_PATH=", "COMMITTER_", "AUTHOR_"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// Git runs Command with input on stdin and returns its output without the last newline.
func (r *Repo) Git(ctx context.Context, input string, args ...string) (string, error) {
	cmd := r.Command(ctx, args...)
	cmd.Stdin = strings.NewReader(input)
	return Output(cmd)
}

// Output runs a git command. If it fails, the error holds the start of what git said.
func Output(cmd *exec.Cmd) (string, error) {
	var out bytes.Buffer
	said := message.Head{Limit: 500}
	if cmd.Stderr = &said; cmd.Stdout == nil {
		cmd.Stdout = &out
	}
	if err := cmd.Run(); err != nil {
		if line, _, _ := strings.Cut(said.String(), "\n"); line != "" {
			return "", fmt.Errorf("git: %s (%w)", message.Text(line), err)
		}
		return "", err
	}
	return strings.TrimSuffix(out.String(), "\n"), nil
}

// Paths splits what git prints with -z.
func Paths(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == 0 })
}

// isAncestor is false also when either id is not a commit.
func (r *Repo) isAncestor(ctx context.Context, old, tip string) bool {
	if old == "" || tip == "" {
		return false
	}
	_, err := r.Git(ctx, "", "merge-base", "--is-ancestor", old, tip)
	return err == nil
}

// step is a move from one object to another.
type step struct{ from, to string }

// fastForwards finds, with few processes, steps for which isAncestor is true, as a
// fetch can move thousands of refs. It may miss some.
func (r *Repo) fastForwards(ctx context.Context, steps []step) map[step]bool {
	found := map[step]bool{}
	for some := range slices.Chunk(steps, 500) {
		args := []string{"rev-parse"}
		for _, s := range some {
			args = append(args, s.from+"..."+s.to)
		}
		// For each, git prints "to", "from", and then every merge base after a caret.
		answer, _ := r.Git(ctx, "", args...)
		var current step
		for line := range strings.SplitSeq(answer, "\n") {
			if base, isBase := strings.CutPrefix(line, "^"); !isBase {
				current = step{from: line, to: current.from}
			} else if base == current.from {
				found[current] = true
			}
		}
	}
	return found
}
