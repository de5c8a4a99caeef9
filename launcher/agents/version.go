package agents

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
)

// Version names the agent's release without running it. It is "" for a program
// that was installed in a way that does not tell. inBox gives what a
// command prints in the box, and is called only for a program that is the image's.
func (l *Launch) Version(inBox func(argv ...string) string) string {
	path := l.programDir
	switch {
	case l.fetch != nil:
		return l.fetch.Version
	case path == "" && l.plan.Image != plan.ImageHost && l.plan.Engine != plan.EngineHost:
		path, manifest, _ := strings.Cut(inBox("/bin/sh", "-c", findManifest, l.plan.Command[0]), "\n")
		return release(path, []byte(manifest))
	case path == "":
		path, _ = exec.LookPath(l.plan.Command[0])
	}
	path = fspath.Resolve(path)
	var manifest []byte
	for dir := path; manifest == nil && strings.Contains(dir, "/node_modules/"); dir = filepath.Dir(dir) {
		manifest = readManifest(dir)
	}
	return release(path, manifest)
}

// findManifest prints where the program $0 really is, then the package.json above it.
const findManifest = `p=$(readlink -f "$(command -v "$0")") && echo "$p" &&
	while [ "$p" != "${p#*/node_modules/}" ] && ! cat "$p/package.json"; do p=${p%/*}; done`

func release(program string, manifest []byte) string {
	if filepath.Base(filepath.Dir(program)) == "versions" { // as Claude Code's own installer lays it out
		return filepath.Base(program)
	}
	var fields struct{ Version string }
	_ = json.Unmarshal(manifest, &fields)
	return fields.Version[:min(len(fields.Version), 100)]
}

// readManifest reads with care, as the package may lie in the workspace.
func readManifest(dir string) []byte {
	folder, err := safefs.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	text, _ := folder.ReadFile("package.json", 1<<20)
	return text
}
