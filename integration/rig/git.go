package rig

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"strconv"
	"strings"
)

// Git runs a git command that must succeed, in the project and outside the box.
func (m *Machine) Git(args ...string) string {
	m.t.Helper()
	return m.Command("git", args...).OK()
}

// InitGit gives the caller a git identity, and makes the project a repository whose
// branch main has one commit: README.md and whatever else is there already.
func (m *Machine) InitGit() {
	m.t.Helper()
	m.Write("~/.gitconfig", "[user]\n\tname = Test\n\temail = test@example.com\n[init]\n\tdefaultBranch = main\n"+
		"[http]\n\tversion = HTTP/1.1\n") // over HTTP/2, Debian 12's git garbles some large pushes
	if !m.Exists("README.md") {
		m.Write("README.md", "# project\n")
	}
	m.Git("init", "--quiet")
	m.Git("add", "--all")
	m.Git("commit", "--quiet", "--message", "Start")
}

// A Remote is a bare repository. As a handler it is `git http-backend`, which serves
// it at any path that ends in ".git" and takes any push.
type Remote struct {
	Dir string

	backend cgi.Handler
}

// Remote makes an empty repository that the caller owns, outside the home:
//
//	m.Host("git.test").HTTPS(m.Remote("origin"))
//	m.Git("remote", "add", "origin", "https://git.test/team/project.git")
func (m *Machine) Remote(name string) *Remote {
	m.t.Helper()
	dir := m.Mkdir(filepath.Join(m.Dir, "remotes", name+".git"))
	m.Git("init", "--quiet", "--bare", "--initial-branch=main", dir)
	m.Git("-C", dir, "config", "http.receivepack", "true")
	id := strconv.Itoa(int(m.Caller))
	return &Remote{Dir: dir, backend: cgi.Handler{
		Path:   Program(m.t, "setpriv"),
		Args:   []string{"--reuid", id, "--regid", id, "--clear-groups", "git", "http-backend"},
		Dir:    dir,
		Stderr: io.Discard,
		Env:    []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
	}}
}

func (r *Remote) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_, path, found := strings.Cut(request.URL.Path, ".git/")
	if !found {
		http.NotFound(w, request)
		return
	}
	// CGI needs the length in advance, and git sends a large push in chunks.
	body, err := io.ReadAll(request.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request = request.Clone(request.Context())
	request.URL.Path = "/" + path
	request.Body, request.ContentLength, request.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.backend.ServeHTTP(w, request)
}
