// Package install puts the guard's hook into a user's own agent settings, and
// takes it out again. It changes nothing else in them, and it never replaces a
// file that it could not read.
package install

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"agentbox/launcher/agents"
	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/guard"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

// Target is one agent's settings file.
type Target struct {
	Agent guard.Agent
	Path  string

	// backup keeps the file as it was before Install.
	backup string
}

// Targets finds the named agents' files, or with no names those of all agents.
func Targets(dirs profiles.Dirs, names []string) ([]Target, error) {
	chosen := guard.Agents()
	if len(names) > 0 {
		chosen = nil
	}
	for _, name := range names {
		chosen = append(chosen, guard.Agent(name))
	}
	files := map[guard.Agent]string{guard.Claude: "settings.json", guard.Codex: "hooks.json", guard.Gemini: "settings.json", guard.Opencode: "plugins/agentbox.js"}
	targets := make([]Target, len(chosen))
	for i, agent := range chosen {
		folder, err := agents.SettingsFolder(string(agent), dirs.Home)
		if err := cmp.Or(agent.Check(), err); err != nil {
			return nil, err
		}
		// Resolving keeps a link into a dotfiles repository a link.
		targets[i] = Target{agent, fspath.Resolve(filepath.Join(folder, files[agent])), filepath.Join(dirs.State, "guard", string(agent)+".json")}
	}
	return targets, nil
}

// backup lets Uninstall give back the very bytes of a file that nobody has changed since.
type backup struct {
	// Before is null when there was no file.
	Before []byte `json:"before"`
	After  []byte `json:"after"`
}

// Install adds a hook that runs binary, in place of an earlier one.
func (t Target) Install(binary string) error {
	_, before, err := t.withoutHook()
	if err != nil {
		return err
	}
	after, err := addHook(t.Agent, before, binary)
	if err != nil {
		return t.unreadable(err)
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(t.backup), 0o700), disk.SaveDurably(t.backup, backup{before, after})); err != nil {
		return err
	}
	return replace(t.Path, after)
}

// Installed reports whether the file has the hook.
func (t Target) Installed() bool {
	content, _ := os.ReadFile(t.Path)
	return bytes.Contains(content, []byte(failure))
}

// Uninstall removes the hook, and reports whether there was one.
func (t Target) Uninstall() (bool, error) {
	current, restored, err := t.withoutHook()
	switch {
	case err != nil || bytes.Equal(current, restored):
		return false, err
	case restored == nil:
		err = os.Remove(t.Path)
	default:
		err = replace(t.Path, restored)
	}
	if err == nil {
		err = os.RemoveAll(t.backup)
	}
	return err == nil, err
}

// withoutHook gives the file as it is and as it would be without the hook. Nil stands for no file.
func (t Target) withoutHook() (current, restored []byte, err error) {
	current, err = os.ReadFile(t.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, t.unreadable(err)
	}
	var saved backup
	if disk.Load(t.backup, &saved) == nil && bytes.Equal(saved.After, current) {
		return current, saved.Before, nil
	}
	if restored, err = removeHook(t.Agent, current); err != nil {
		return nil, nil, t.unreadable(err)
	}
	return current, restored, nil
}

func (t Target) unreadable(err error) error {
	return message.WithFix(fmt.Errorf("cannot edit %s: %w", t.Path, err), "repair the file and try again; it was left as it is")
}

// replace writes a whole file or nothing, and keeps its mode.
func replace(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".agentbox-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	if old, statErr := os.Stat(path); err == nil && statErr == nil {
		err = file.Chmod(old.Mode())
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}
