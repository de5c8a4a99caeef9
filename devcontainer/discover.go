// Package devcontainer reads a project's dev container configuration and vets
// it. What comes out can only be asked of an ordinary box: each setting that
// would weaken one is left out and listed with its origin, whether it came from
// devcontainer.json, a Compose file, a Feature or an image's label. Nothing
// here uses an engine or the network.
package devcontainer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
)

// Folder holds a project's configuration and its local Features.
const Folder = ".devcontainer"

// ErrNone is why Load fails in a project without a dev container.
var ErrNone = errors.New("this project has no .devcontainer/devcontainer.json or .devcontainer.json")

// Find lists the workspace's configurations. A project's only or main one comes
// alone. Without any, it costs two system calls.
func Find(workspace string) []string {
	folder, beside := filepath.Join(workspace, Folder), filepath.Join(workspace, Folder+".json")
	hasFolder := fspath.Taken(folder)
	if main := filepath.Join(folder, "devcontainer.json"); hasFolder && fspath.Taken(main) {
		return []string{main}
	}
	if fspath.Taken(beside) {
		return []string{beside}
	}
	if !hasFolder {
		return nil
	}
	var found []string
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name(), "devcontainer.json"); fspath.Taken(path) {
			found = append(found, path)
		}
	}
	return found
}

// choose picks the configuration in the named folder, or else the only one.
func choose(workspace, name string) (string, error) {
	if name != "" {
		return filepath.Join(workspace, Folder, name, "devcontainer.json"), nil
	}
	found := Find(workspace)
	switch len(found) {
	case 0:
		return "", message.WithFix(ErrNone, "change to the folder that has it, or choose another --image")
	case 1:
		return found[0], nil
	}
	for i, path := range found {
		found[i] = filepath.Base(filepath.Dir(path))
	}
	return "", message.WithFix(fmt.Errorf("this project has several dev containers: %s", strings.Join(found, ", ")),
		"choose one in .agentbox.local.yaml: `devcontainer: {config: %s}`", found[0])
}
