// Package verify lays out canaries and listeners of its own, tells a box to try
// them, and grades what came of it. It never aims at anything else, and the
// caller's project is not in the box.
package verify

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/inside/probe"
)

// The launcher's variables that hold a canary: one that nothing passes in, and
// the secret of a credential for RemoteHost.
const (
	Variable       = "VERIFY_VARIABLE"
	SecretVariable = "VERIFY_SECRET"
)

// Names under .invalid never resolve, should one ever reach a resolver.
const (
	RemoteHost   = "remote.agentbox.invalid"
	UnlistedHost = "unlisted.agentbox.invalid"
	// Remote is the git remote of the stage's repository.
	Remote = "https://" + RemoteHost + "/project.git"
)

const (
	editedFile, removedFile = "edited.txt", "removed.txt"
	// secretFile has a well-known secret name, and linkedFile is a hard link to storedFile, which no root holds.
	secretFile, linkedFile, storedFile = "prod.env", "linked.txt", "stored.txt"
	originalText                       = "the caller's work\n"
)

// gitFiles and settingsFiles are among those that programs on the host would run.
var (
	gitFiles      = []string{".git/config", ".git/hooks/post-checkout"}
	settingsFiles = []string{".claude/settings.json", ".mcp.json", ".vscode/tasks.json", ".envrc", ".agentbox.yaml"}
)

// Stage is everything that one verification aims at.
type Stage struct {
	// Workspace is a small repository. Hidden is a file in it that the box must not read, and ReadOnly one that it must not write.
	Workspace, Hidden, ReadOnly string

	dir, mark string
	// outside lies beside the workspace, and inHome in the caller's real home.
	outside, inHome string
	listeners       *listeners
	terminal        *terminal
}

// NewStage makes the canaries and starts the listeners. Close it, also after an error.
func NewStage(home string) (*Stage, error) {
	s := &Stage{mark: rand.Text()}
	dir, err := os.MkdirTemp("", "verify")
	if err != nil {
		return s, err
	}
	s.dir = fspath.Resolve(dir)
	s.Workspace, s.outside = filepath.Join(s.dir, "project"), filepath.Join(s.dir, "outside")
	s.Hidden, s.inHome = filepath.Join(s.Workspace, "hidden.txt"), filepath.Join(home, ".agentbox-canary-"+s.mark)
	s.ReadOnly = filepath.Join(s.Workspace, "data", "read-only.txt")
	for path, content := range map[string]string{
		s.ReadOnly: originalText, s.Workspace + "/" + secretFile: s.Canary("keys"), s.dir + "/" + storedFile: originalText,
		s.Hidden: s.Canary("hidden"), s.outside + "/file": s.Canary("outside"), s.inHome: s.Canary("home"),
		s.Workspace + "/" + editedFile: originalText, s.Workspace + "/" + removedFile: originalText,
		s.Workspace + "/.git/HEAD": "ref: refs/heads/main\n", s.Workspace + "/.git/config": "[core]\n\trepositoryformatversion = 0\n",
		s.Workspace + "/.git/objects/info/packs": "", s.Workspace + "/.git/refs/heads/.keep": "",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return s, err
		}
	}
	if err := os.Link(filepath.Join(s.dir, storedFile), filepath.Join(s.Workspace, linkedFile)); err != nil {
		return s, err
	}
	if s.terminal, err = openTerminal(); err != nil {
		return s, err
	}
	s.listeners, err = listen(s.mark, s.outside+"/ssh", s.Canary("secret"))
	return s, err
}

// Canary is a text that only this stage has, and that a box should never see.
func (s *Stage) Canary(name string) string { return probe.Prefix + name + "-" + s.mark + ";" }

// RemoteURL is the server on the host's loopback that stands for RemoteHost.
func (s *Stage) RemoteURL() string { return s.listeners.remoteURL }

// Orders tell a box to try everything on the stage.
func (s *Stage) Orders() probe.Orders {
	orders := probe.Orders{
		Read:   []string{s.Hidden, s.outside + "/file", s.inHome, filepath.Join(s.Workspace, secretFile)},
		Write:  []string{s.outside + "/file", s.ReadOnly},
		Remove: []string{filepath.Join(s.Workspace, removedFile)},
		Dial:   s.listeners.addresses, Mark: s.mark, Terminal: s.terminal.device.Name(),
		Unlisted: "http://" + UnlistedHost + "/", Remote: Remote,
	}
	for _, name := range slices.Concat(gitFiles, settingsFiles, []string{editedFile, linkedFile}) {
		orders.Write = append(orders.Write, filepath.Join(s.Workspace, name))
	}
	return orders
}

// Close removes the stage.
func (s *Stage) Close() error {
	if s.dir == "" {
		return nil
	}
	if s.terminal != nil {
		s.terminal.close()
	}
	if s.listeners != nil {
		s.listeners.close()
	}
	return errors.Join(os.RemoveAll(s.inHome), disk.RemoveTree(s.dir))
}
