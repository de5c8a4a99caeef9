package integration

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

// layers go from the bottom up. A package may import from its own layer and those below.
// It belongs to the nearest folder at or above it; "launcher/." is that package alone.
var layers = [][]string{
	{"launcher/message"},
	{"launcher/disk", "launcher/fspath", "launcher/jsonc", "launcher/retry"},
	{"profiles"},
	{"launcher/plan"},
	{"images", "launcher/boundary", "launcher/record", "launcher/resident", "launcher/version", "launcher/gateway/trust", "launcher/pkg"},
	{"launcher/workspace/journal", "launcher/workspace/filesync", "launcher/workspace/quarantine", "launcher/workspace/transport"},
	{"launcher/engine", "launcher/inside", "launcher/console"}, // below all that decides
	{"launcher", "devcontainer"},
	{"launcher/report", "launcher/settle", "launcher/runs", "launcher/doctor", "launcher/verify", "devcontainer/generate/service"},
	{"launcher/."},
	{"cmd"},
	{"integration"},
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	for pkg, imports := range importGraph(t) {
		if layerOf(pkg) < 0 {
			t.Errorf("%s is outside the folders that hold Go code", pkg)
		}
		for _, imported := range imports {
			if ours, ok := strings.CutPrefix(imported, "agentbox/"); ok && layerOf(ours) > layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, ours)
			}
		}
	}
}

// Each of these can then be replaced by editing one package.
func TestLibrariesStayBehindOnePackage(t *testing.T) {
	t.Parallel()
	graph := importGraph(t)
	for _, library := range []string{"github.com/docker/docker", "gopkg.in/yaml.v3", "github.com/spf13/cobra"} {
		var users []string
		for _, pkg := range slices.Sorted(maps.Keys(graph)) {
			if slices.ContainsFunc(graph[pkg], func(imported string) bool { return inFolder(imported, library) }) {
				users = append(users, pkg)
			}
		}
		if library == "gopkg.in/yaml.v3" { // Compose files, kubeconfigs and Action metadata are YAML too, and have nothing in common with profiles
			users = slices.DeleteFunc(users, func(pkg string) bool {
				return slices.Contains([]string{"devcontainer/compose", "launcher/engine/kubernetes", "launcher/actions"}, pkg)
			})
		}
		if len(users) > 1 {
			t.Errorf("%s is imported by %s", library, strings.Join(users, " and "))
		}
	}
}

func layerOf(pkg string) int {
	for folder := pkg + "/."; folder != ""; folder = folder[:max(strings.LastIndexByte(folder, '/'), 0)] {
		if layer := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) }); layer >= 0 {
			return layer
		}
	}
	return -1
}

func inFolder(pkg, folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") }

// importGraph maps each package's folder to its imports on every system, tests left out.
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	rig.Check(t, fs.WalkDir(os.DirFS(rig.Repository()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (entry.Name() == "testdata" || entry.Name() == ".git") {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(rig.Repository(), name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		imports := graph[path.Dir(name)]
		for _, spec := range file.Imports {
			imports = append(imports, strings.Trim(spec.Path.Value, `"`))
		}
		graph[path.Dir(name)] = imports
		return nil
	}))
	if len(graph["cmd/agentbox"]) == 0 {
		t.Fatal("found no source")
	}
	return graph
}
