// Package disk stores files in agentbox's own folders, which no box can reach.
// A kill at any moment leaves a file's old content or its new, and releases
// every lock. What is stored carries a format version. Only the functions named
// Durably and Sync also guard against a power cut.
package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"agentbox/launcher/message"
)

// FormatVersion is the version of all that Save stores.
const FormatVersion = 1

// ErrNewer marks a file that a later release of agentbox wrote.
var ErrNewer = errors.New("it was written by a newer agentbox")

type versioned[Content any] struct {
	Version int     `json:"version"`
	Content Content `json:"content"`
}

func encode[Content any](content Content) ([]byte, error) {
	return json.Marshal(versioned[Content]{FormatVersion, content})
}

// Save stores a value as JSON, by Replace.
func Save[Content any](path string, content Content) error {
	text, err := encode(content)
	if err != nil {
		return err
	}
	return Replace(path, text, 0o600)
}

// Load reads what Save stored.
func Load[Content any](path string, content *Content) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file := versioned[*Content]{Content: content}
	if err = json.Unmarshal(text, &file); file.Version > FormatVersion {
		err = message.WithFix(ErrNewer, "upgrade agentbox")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Replace writes a file in one step. It is for one writer at a time: the draft
// always has the same name, so that a second attempt clears up after a killed one.
func Replace(path string, content []byte, perm fs.FileMode) error {
	if err := os.WriteFile(path+".new", content, perm); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// RemoveTree removes a tree that a box wrote, which may hold folders that are
// not writable, as Go's module cache does. It follows no link out of it.
func RemoveTree(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = os.Chmod(path, 0o700)
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
