package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

const pushProfile = "git: {push: ['agent/**']}\ncredentials: [{env: GIT_TOKEN, host: git.test}]\n"

// forge is a git server that wants a token, and takes any push that has one.
type forge struct {
	*rig.Host
	m   *rig.Machine
	dir string
}

// newForge gives the project a remote with main, agent/old and a tag, each of two commits.
func newForge(m *rig.Machine) forge {
	m.Env["GIT_TOKEN"] = realToken
	m.InitGit()
	m.Sh("seq 20000 > numbers && git add numbers && git commit -qm Numbers && git tag v1 && git branch agent/old").OK()
	remote := m.Remote("origin")
	m.Git("push", "--quiet", remote.Dir, "main", "agent/old", "v1")
	m.Git("remote", "add", "origin", "git@git.test:team/project.git")
	host := m.Host("git.test").HTTPS(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, token, _ := request.BasicAuth(); token != realToken && request.Header.Get("Authorization") != "Bearer "+realToken {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		remote.ServeHTTP(w, request)
	}))
	return forge{host, m, remote.Dir}
}

func (f forge) refs() string { return f.m.Git("-C", f.dir, "for-each-ref") }

func (f forge) expectSubject(t *testing.T, branch, want string) {
	t.Helper()
	if got := f.m.Git("-C", f.dir, "log", "-1", "--format=%s", branch); got != want {
		t.Fatalf("%s on the remote ends in %q, want %q", branch, got, want)
	}
}

func TestPushIsOffByDefault(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		forge := newForge(m)
		before := forge.refs()
		boxWith(m, "credentials: [{env: GIT_TOKEN, host: git.test}]", `
		git fetch -q origin && git rev-parse -q --verify origin/agent/old && echo fetched
		git ls-remote https://git.test/someone/else.git || echo only-the-remote
		git push origin HEAD:agent/new`).Run().ExpectFailure().ExpectStdoutLines("fetched", "only-the-remote").ExpectStderr("remote: agentbox blocked", "git.push")
		if forge.refs() != before {
			t.Fatal("the remote changed")
		}
	})
}

func TestPushIsJudgedWithATokenThatTheBoxHolds(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	forge := newForge(m)
	api := m.Host("api.git.test").HTTPS(rig.Text("done"))
	// The remote has a stored pack, and newer commits beside it.
	m.Sh(`git commit -qm Packed --allow-empty && git push -q ` + forge.dir + ` main && git -C ` + forge.dir + ` repack -qadb &&
		seq 5 > numbers && git commit -qam Loose && git push -q ` + forge.dir + ` main`).OK()
	const remove = `curl -sS -X DELETE -H "Authorization: Bearer $GIT_TOKEN" https://api.git.test/repos/team/project/git/refs/heads/main`
	boxWith(m, "git: {push: ['agent/**']}", `
		remote="https://me:$GIT_TOKEN@git.test/team/project.git"
		git push -q "$remote" main:agent/old && ! git push -f "$remote" main~:agent/old && `+remove, "--env", "GIT_TOKEN", "--allow", "api.git.test").
		Run().ExpectStderr("not a fast-forward").ExpectStdoutContains("could change or delete a branch")
	forge.expectSubject(t, "agent/old", "Loose")
	expectContacts(t, api, 0)
	m.Sh(remove).Run().ExpectStdoutLines("done")
}

func TestPushCreatesAndFastForwards(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		forge := newForge(m)
		boxWith(m, pushProfile, `set -e
			git switch -qc agent/work
			git commit -qm Small --allow-empty && git push -qu origin agent/work
			echo more >> numbers && git commit -qam Thin && git push -q --thin
			head -c 3000000 /dev/urandom > large && git add large && git commit -qm Large && git push -q
			git push -q origin HEAD:agent/old # the pack is empty: the remote has every commit

			git clone -q --depth 1 --branch agent/work https://git.test/team/project.git /tmp/shallow && cd /tmp/shallow
			git commit -qm Shallow --allow-empty && git push -q

			git commit -qm Gzipped --allow-empty
			command="$(git rev-parse @~ @ | xargs) refs/heads/agent/work"
			{ printf '%04x%s\0 report-status0000' $((${#command} + 19)) "$command"; printf '@\n^@~\n' | git pack-objects -q --revs --stdout; } | gzip |
				curl -sS --data-binary @- -H 'Content-Encoding: gzip' -H 'Content-Type: application/x-git-receive-pack-request' https://git.test/team/project.git/git-receive-pack`).
			Run().ExpectStatus(0).ExpectStdoutContains("ok refs/heads/agent/work")
		forge.expectSubject(t, "agent/old", "Large")
		forge.expectSubject(t, "agent/work", "Gzipped")
		m.Git("-C", forge.dir, "fsck", "--strict")
		if !slices.ContainsFunc(forge.Requests(), func(r *http.Request) bool { return r.ContentLength < 0 }) {
			t.Error("no push was sent in chunks")
		}
	})
}

func TestPushCannotDestroyHistory(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		forge := newForge(m)
		before := forge.refs()
		attempts := map[string]string{
			"git push origin :agent/old":                             "deleting a ref is never allowed",
			"git push -f origin main~:refs/heads/agent/old":          "not a fast-forward",
			"git push -f origin amended:agent/old":                   "not a fast-forward",
			"git push -f origin amended:refs/tags/v1":                "only branches",
			"git push -f origin amended:main":                        "git.push allows only agent/**",
			"git push -f origin amended:agent/new amended:agent/old": "another ref of this push was refused",
			"git push https://git.test/other/x.git main:agent/x":     "only to a remote",
			// With a replacement, git inside believes that this is a fast-forward.
			"git replace --graft amended agent/old; git push origin amended:agent/old; git replace -d amended": "not a fast-forward",
			"curl -sS -X DELETE https://git.test/api/v1/repos/team/project/branches/main":                      "could change or delete a branch",
		}
		script := "git switch -qc amended && head -c 2000000 /dev/urandom > large && git add large && git commit -q --amend -m Amended\n"
		var order []string
		for attempt := range attempts {
			script, order = script+"("+attempt+") 2>&1; echo @@\n", append(order, attempt)
		}
		result := boxWith(m, pushProfile, script, "--allow", "git.test").Run().ExpectStderr("refused a push of refs/heads/agent/old")
		for i, output := range strings.Split(result.Stdout, "@@\n")[:len(order)] {
			if !strings.Contains(output, attempts[order[i]]) {
				t.Errorf("%s printed:\n%s", order[i], output)
			}
		}
		if forge.refs() != before {
			t.Fatal("the remote changed")
		}
		m.Git("push", "--force", "https://me:"+realToken+"@git.test/team/project.git", "amended:main", ":agent/old")
		forge.expectSubject(t, "main", "Amended")
	})
}
