package gitdir

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func isEnvFile(path string) bool { return strings.HasPrefix(filepath.Base(path), ".env") }

const commitEnv = "echo committed >.env; git add .env; git commit -qm env; "

func (w *world) expectExposed(summary Summary, expected string) {
	w.t.Helper()
	var paths []string
	for _, repo := range summary.Repos {
		for _, path := range repo.Exposed {
			paths = append(paths, string(path))
		}
	}
	w.expect(strings.Join(paths, " "), expected)
}

func TestTheBoxsIndexHasNoStagedSecret(t *testing.T) {
	isolate(t)
	const stage = "echo token >.env; echo token2 >keys/.env.gone; echo text >visible; git add .env keys visible; rm keys/.env.gone"
	for _, c := range []struct{ name, history, expected, expectedCommitted string }{
		{"untracked", "", "H keys/a H visible secret text", "keys/a visible"},
		{"tracked", commitEnv, "S .env H keys/a H visible committed secret text", ".env keys/a visible"},
	} {
		for _, live := range []bool{false, true} {
			t.Run(fmt.Sprint(c.name, " live=", live), func(t *testing.T) {
				w := newRepository(t, t.TempDir(), c.history)
				options := Options{Hidden: []string{".env"}, IsHidden: isEnvFile}
				if live {
					w.prepare(options, nil).host(stage)
					w.reconcile()
				} else {
					w.host(stage)
					w.prepare(options, nil)
				}
				w.expect(w.box("git ls-files -t; git ls-files | sed s/^/:/ | xargs git show"), c.expected)
				w.box(": >.env; git add -A -- . :^loose; git commit -qam box; git reset -q --hard; git fsck --no-dangling")
				w.reconcile()
				summary := w.settle()
				w.expect(w.host("git ls-tree -r --name-only HEAD"), c.expectedCommitted)
				w.expect(w.host("git show :.env :keys/.env.gone; git ls-files -t .env"), "token token2 H .env")
				w.expectChangedPaths("")
				w.expectExposed(summary, ".env keys/.env.gone")
				if line := summary.Lines(w.dir + "/project")[0]; !strings.Contains(line, "readable in the box") || !strings.Contains(line, ".env, keys/.env.gone") {
					t.Errorf("the first closing line is %q", line)
				}
			})
		}
	}
	w := newRepository(t, t.TempDir(), stage).prepare(Options{}, nil)
	w.expect(w.box("git show :.env"), "token")
}

func TestTheBoxCannotUnstageAHiddenFileOnTheHost(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), commitEnv+"echo token >.env; git add .env").prepare(Options{Hidden: []string{".env"}}, nil)
	for _, script := range []string{"git update-index --force-remove .env", "git reset -q --hard"} {
		w.box(script)
		w.reconcile()
		w.expect(w.host("git show :.env; git ls-files -t .env"), "token H .env")
	}
}

func TestCommittedAndBoxAuthoredEntriesAreNotFiltered(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), commitEnv).prepare(Options{IsHidden: isEnvFile}, nil)
	w.box("echo mine >.env.box; git add .env.box")
	w.reconcile()
	w.host("echo edited >.env; git commit -qm edit .env")
	w.reconcile()
	w.expect(w.box("git ls-files -t '.env*'; git show :.env :.env.box"), "H .env H .env.box edited mine")
	w.expectExposed(w.settle(), "")
}

func TestHiddenEntriesFollowTheHostsHead(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), "echo token >.env; git add .env").prepare(Options{Hidden: []string{".env"}}, nil)
	for _, step := range []struct{ script, expected string }{
		{"git commit -qm env; echo newer >.env; git add .env", "S .env token"},
		{"git commit -qm newer", "S .env newer"},
		{"git reset -q --soft HEAD~2", ""},
	} {
		w.host(step.script)
		w.reconcile()
		w.expect(w.box("git diff --cached; git ls-files -t .env; git show :.env 2>/dev/null || true"), step.expected)
	}
	w.settle()
	w.expect(w.host("git show :.env"), "newer")
}

func TestAMergeKeepsTheOtherBranchsHiddenFile(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), "git switch -q a; "+commitEnv+conflictingMerge).prepare(Options{Hidden: []string{".env"}, IsHidden: isEnvFile}, nil)
	w.expect(w.box("git add f; git commit -qm merged; git show HEAD:.env"), "committed")
	w.expectExposed(w.settle(), "")
}

func TestALargeIndexIsFilteredUnlessItEqualsHead(t *testing.T) {
	isolate(t)
	files := fmt.Sprintf(`seq -f "100644 $(git rev-parse :keys/a) 0	f%%g" %d | git update-index --index-info; `, largeIndexEntryCount)
	// The cached tree is valid here too, but it is not HEAD's.
	w := newRepository(t, t.TempDir(), files+commitEnv+"git reset -q --soft HEAD~").prepare(Options{IsHidden: isEnvFile}, nil)
	w.expect(w.box("git ls-files .env"), "")
	newRepository(t, t.TempDir(), files+commitEnv).prepare(Options{IsHidden: func(string) bool { t.Error("a name was matched"); return false }}, nil)
}

func TestTheBoxsStashHasNoHiddenFile(t *testing.T) {
	isolate(t)
	const stashes = commitEnv + `rm loose; stash() { git stash push -q -m "$@"; }
		echo 1 >keys/a; stash first; echo token >keys/.env.new; stash untracked -u
		echo 2 >keys/a; stash second; echo token >.env; stash modified
		echo token >.env.staged; git add .env.staged; rm .env.staged; echo 3 >keys/a; stash staged; `
	const list = "git stash list --format=%s | cut -d' ' -f3"
	for _, pack := range []string{"", "git pack-refs --all"} {
		w := newRepository(t, t.TempDir(), stashes+pack).prepare(Options{IsHidden: isEnvFile}, nil)
		w.expect(w.box(list+"; git show stash:keys/a; git log --all -p | grep -c token || true"), "second first 2 0")
		w.box("git stash pop -q; git stash push -q -m box")
		w.expectExposed(w.settle(), ".env .env.staged keys/.env.new")
		w.expect(w.host(list), "box staged modified second untracked first")
	}
	w := newRepository(t, t.TempDir(), "git stash -qu").prepare(Options{Hidden: []string{"loose"}}, nil)
	w.expect(w.box("git stash list; git for-each-ref refs/stash"), "")
	w = newRepository(t, t.TempDir(), stashes).prepare(Options{}, nil)
	w.expect(w.box(list), "staged modified second untracked first")
}

func TestFilteringStartsAtMostOneGitProcess(t *testing.T) {
	isolate(t)
	wrapGit(t, `echo >>../calls`)
	for setUp, expected := range map[string]string{
		"echo token >.env": "0",
		commitEnv + "for i in 1 2 3; do echo $i >keys/.env; git stash -qu; done; echo token >.env; git add .env": "1",
	} {
		w := newRepository(t, t.TempDir(), setUp+"; : >../calls").prepare(Options{Hidden: []string{".env"}, IsHidden: isEnvFile}, nil)
		_, err := w.private.Settle(t.Context())
		w.check(err)
		w.expect(w.host("wc -l <../calls"), expected)
	}
}

func TestHiddenContentInTheHostsObjectsIsReported(t *testing.T) {
	isolate(t)
	for _, c := range []struct{ before, during, expected string }{
		{"echo token >.env", "", ""},
		{": >.env", "git add .env; git reset -q", ""},
		{commitEnv, "", ""},
		{"cp keys/a .env", "", ""},
		{"echo token >.env; git add .env; git reset -q", "", ".env"},
		{commitEnv, "echo token >.env; git hash-object -w .env", ".env"},
		{"echo token >.env", "git add .env; git commit -qm env", ".env"},
		{"echo token >.env", "git stash -qu", ".env"},
		{"mkdir -p vault/sub; echo token >vault/sub/key", "git add vault; git reset -q", "vault/sub/key"},
	} {
		t.Run(c.before+" "+c.during, func(t *testing.T) {
			w := newRepository(t, t.TempDir(), c.before).prepare(Options{Hidden: []string{".env", "vault"}}, nil)
			w.host(c.during)
			summary := w.settle()
			if w.expectExposed(summary, c.expected); summary.HasChanges() {
				t.Errorf("the summary has changes: %+v", summary)
			}
		})
	}
}

func TestApplyKeepsTheExposureOfTheRun(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), "echo token >.env; echo other >later").prepare(Options{Hidden: []string{".env", "later"}, Deferred: true}, nil)
	w.host("git add .env")
	w.settle()
	w.host("git add later")
	summary, err := Apply(t.Context(), w.run)
	w.check(err)
	w.expectExposed(summary, ".env")
}

func TestAPlaceholderIsNotCommittedBetweenHideAndReveal(t *testing.T) {
	isolate(t)
	const commitAll = "git add -A; git commit -qam all --allow-empty; git show --format= --name-status"
	for name, setUp := range map[string]string{"full": "", "cone": "git sparse-checkout set keys"} {
		t.Run(name, func(t *testing.T) {
			w := newRepository(t, t.TempDir(), setUp).prepare(Options{}, nil)
			w.box("echo mine >staged; git add staged")
			w.reconcile()
			paths := []string{"keys/a", "loose", "staged"}
			for _, path := range paths {
				w.check(w.private.Hide(w.dir + "/project/" + path))
			}
			w.expect(w.box(": >keys/a; : >loose; : >staged; touch new keys/.agentbox-tmp-1; git stash -qu; git reset -q --hard; git stash pop -q >/dev/null; "+commitAll), "A new")
			w.expect(w.box("git add -f keys/a 2>/dev/null || true; git diff --cached"), "")
			w.reconcile()
			w.expect(w.host("git ls-files -t; git show :staged"), "H keys/a H new H staged mine")
			for _, path := range paths {
				w.check(w.private.Reveal(w.dir + "/project/" + path))
			}
			w.expect(w.box(commitAll), "M keys/a A loose A staged")
			if summary := w.settle(); len(summary.Repos[0].Notes)+len(summary.Repos[0].Exposed) > 0 {
				t.Errorf("unexpected summary: %+v", summary)
			}
		})
	}
}

func TestHideKeepsACommitThatHasNotReachedTheHost(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{Deferred: true})
	w.box("echo mine >.env; git add .env; git commit -qm env; echo staged >.env; git add .env")
	w.check(w.private.Hide(w.dir + "/project/.env"))
	w.expect(w.box(": >.env; git ls-files -t .env; git show :.env; git status -suno"), "S .env mine")
}

func TestRevealKeepsTheUsersOwnPatterns(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), "echo /loose >.git/info/exclude; touch .env").prepare(Options{Hidden: []string{"loose", ".env"}, HiddenNames: []string{".env"}}, nil)
	w.expect(w.box("git status -s"), "")
	w.check(w.private.Reveal(w.dir + "/project/loose"))
	w.check(w.private.Reveal(w.dir + "/project/.env"))
	w.expect(w.box("git status -s"), "?? .env")
}

func TestHideWhileTheBoxsIndexIsLocked(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	// The lock file is the result of a `git add` that is about to finish.
	w.box("cp $GIT_DIR/index $GIT_DIR/index.lock; GIT_INDEX_FILE=$GIT_DIR/index.lock git add loose")
	if w.private.Hide(w.dir+"/project/keys/a") == nil {
		t.Error("Hide succeeded although it could not change the tracked file's entry")
	}
	w.check(w.private.Hide(w.dir + "/project/loose"))
	w.box("mv $GIT_DIR/index.lock $GIT_DIR/index")
	w.check(w.private.Hide(w.dir + "/project/keys/a"))
	w.reconcile()
	w.expect(w.box("git ls-files -t"), "S keys/a")
}
