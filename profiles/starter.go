package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

// ecosystem is recognised by any of its marker files. Its private folders hold
// what is built for one system, and what the host's tools would run.
type ecosystem struct {
	preset           string
	markers, private []string
}

func ecosystems() []ecosystem {
	return []ecosystem{
		{"npm", []string{"package.json"}, []string{"node_modules"}},
		{"pypi", []string{"pyproject.toml", "requirements.txt", "setup.py", "Pipfile"}, []string{".venv"}},
		{"go", []string{"go.mod", "go.work"}, nil},
		{"crates", []string{"Cargo.toml"}, []string{"target"}},
		{"maven", []string{"pom.xml"}, []string{"target"}},
		{"maven", []string{"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}, []string{".gradle"}},
		{"rubygems", []string{"Gemfile"}, []string{"vendor/bundle"}},
	}
}

// WriteStarter creates a short config that fits the project in dir, and returns
// its path. The config only tightens, so it needs no trust.
func WriteStarter(dir string) (string, error) {
	path := filepath.Join(dir, ProjectFile)
	if err := checkMisnamed(path); err != nil {
		return "", err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return "", withFix(oneLine(path)+" already exists", "edit it, or delete it first")
	}
	if err != nil {
		return "", withFix(err.Error(), "run this in a folder that you can write to")
	}
	_, err = file.WriteString(starter(dir))
	return path, errors.Join(err, file.Close())
}

func starter(dir string) string {
	var presets, private []string
	for _, e := range ecosystems() {
		if slices.ContainsFunc(e.markers, func(name string) bool { return fspath.Taken(filepath.Join(dir, name)) }) {
			presets = append(presets, `"preset:`+e.preset+`"`)
			private = append(private, e.private...)
		}
	}
	// A private folder behind a link may lie outside the project, which would need trust.
	private = slices.DeleteFunc(slices.Compact(private), func(name string) bool {
		_, err := os.Readlink(filepath.Join(dir, name))
		return err == nil
	})

	var text strings.Builder
	text.WriteString("# `agentbox profile show` prints the result. What widens the box needs `agentbox trust`.\n\n")
	text.WriteString("# Untracked .env files are hidden from the box already. To hide more:\n# hideRoots: [secrets, \"**/*.pem\"]\n")
	if len(private) > 0 {
		fmt.Fprintf(&text, "\n# The box has its own of these, empty at first: install or build once in a box.\nprivateRoots: [%s]\n", strings.Join(private, ", "))
	}
	if len(presets) > 0 {
		text.WriteString("\n# All common package registries are allowed. To keep only this project's:\n")
		fmt.Fprintf(&text, "# extends: strict\n# network:\n#   remotes: true\n#   allow: [%s]\n", strings.Join(slices.Compact(presets), ", "))
	}
	return text.String()
}
