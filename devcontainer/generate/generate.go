// Package generate writes a hardened .devcontainer for people who work in an
// editor. Its container is not root, has no capabilities and has only a
// loopback; a second container runs the gateway and holds the credentials.
// Only the second mounts the user's tree, and synchronizes a replica for the first.
// The files hold no secret and no path of the host, so they can be committed.
package generate

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"text/template"

	"agentbox/devcontainer"
	"agentbox/launcher/fspath"
	"agentbox/launcher/inside"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

//go:embed template
var templates embed.FS

// Files are the contents of a .devcontainer, by name.
type Files map[string]string

// Render makes the files.
func (r Recipe) Render() (Files, error) {
	parsed, err := template.New("").Funcs(template.FuncMap{
		"json":    quote,
		"compose": func(parts ...string) string { return quote(strings.ReplaceAll(strings.Join(parts, ""), "$", "$$")) },
	}).ParseFS(templates, "template/*")
	if err != nil {
		return nil, err
	}
	data := struct {
		Recipe
		Init, Socket, LinkDir, CertsDir, RunFile, ReplicaTree, GitDir, ObjectsDir string
		HasGit                                                                    bool
	}{
		Recipe: r, Init: inside.Command, Socket: socket, LinkDir: LinkDir, CertsDir: certsDir, RunFile: RunFile,
		ReplicaTree: Replica.Tree(), GitDir: GitDir, ObjectsDir: objectsDir, HasGit: HasGitDir(r.Plan.Workspace),
	}
	permissions := r.Profile.Permissions
	permissions.Webhook = "" // its address can be a secret
	files := Files{
		".gitignore":     "/" + binaryName + "\n/" + ownerName + "\n",
		"workspace.json": indent(r.buildWorkspacePolicy()),
		"resolv.conf":    "nameserver " + plan.Resolver + "\n",
		"egress.json":    indent(policy{policyVersion, r.Plan.Egress}),
		"profile.json":   indent(map[string]any{"engine": plan.EngineHost, "agent": r.Plan.Agent, "permissions": permissions}),
	}
	for _, name := range []string{"devcontainer.json", "compose.yaml", "Dockerfile"} {
		var text strings.Builder
		if err := parsed.ExecuteTemplate(&text, name, data); err != nil {
			return nil, err
		}
		files[name] = text.String()
	}
	return files, nil
}

// quote gives a string that both JSON and YAML read as it is.
func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func indent(value any) string {
	text, _ := json.MarshalIndent(value, "", "  ") // these values always encode
	return string(text) + "\n"
}

// InTheWay lists what Write would replace with something else, or put out of use.
func (f Files) InTheWay(workspace string) []string {
	var names []string
	for _, name := range append(slices.Sorted(maps.Keys(f)), "../"+devcontainer.Folder+".json") {
		full := path.Join(workspace, devcontainer.Folder, name)
		info, err := os.Lstat(full)
		if err != nil {
			continue
		}
		if info.Mode().IsRegular() {
			if content, err := os.ReadFile(full); err == nil && string(content) == f[name] {
				continue
			}
		}
		names = append(names, path.Join(devcontainer.Folder, name))
	}
	return names
}

// Write puts the files in the workspace's .devcontainer.
func (f Files) Write(workspace string) error {
	var problems []error
	for name, content := range f {
		problems = append(problems, replace(workspace, name, strings.NewReader(content), 0o644))
	}
	return errors.Join(problems...)
}

// The files that Supply writes, which differ between machines.
const (
	binaryName = "agentbox"
	// ownerName has UID:GID for the users of both containers.
	ownerName = "owner"
)

// formatOwner returns the caller's IDs where a bind mount preserves ownership, unless the caller is root.
func formatOwner(host plan.Host) string {
	if runtime.GOOS != "linux" || host.UID == 0 {
		return "1000:1000\n"
	}
	return fmt.Sprintf("%d:%d\n", host.UID, host.GID)
}

// Supply copies this agentbox into the working directory's .devcontainer for the build, as there is nowhere to download it from.
func Supply() error {
	host, err := plan.ThisHost(profiles.Dirs{})
	if err != nil {
		return err
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	binary, err := host.Binary.ForLinux()
	if err != nil {
		return err
	}
	program, err := os.Open(binary.Path)
	if err != nil {
		return err
	}
	defer program.Close()
	here = fspath.Resolve(here)
	return errors.Join(replace(here, binaryName, program, 0o755), replace(here, ownerName, strings.NewReader(formatOwner(host)), 0o644))
}

// replace writes a file whole or not at all, and through no link. The containers' users can read it, whatever the umask.
func replace(workspace, name string, content io.Reader, mode uint32) error {
	root, err := safefs.Open(workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.WriteFile(path.Join(devcontainer.Folder, name), mode, content)
}
