package policy

import (
	"strings"
	"testing"

	"agentbox/launcher/pkg/safefs"
)

func TestWhichPathsAreProtected(t *testing.T) {
	for name, group := range map[string]string{
		"a/.claude/hooks/x.sh":             "a/.claude",
		".CLAUDE/settings.json":            ".CLAUDE",
		".vſcode/tasks.json":               ".vſcode",
		".github/hooks/x.json":             ".github/hooks",
		".claude/worktrees/w/.envrc":       ".claude/worktrees/w/.envrc",
		".claude/worktrees/w/main.go":      "",
		".github/workflows/ci.yml":         "",
		".envrc.example":                   "",
		"src/hooks/use.ts":                 "",
		"lib/.git/hooks/pre-commit":        "lib/.git/hooks",
		"lib/.git/hooks/pre-commit.sample": "",
		"lib/.git/refs/heads/config":       "",
	} {
		if found := New(Rules{}, nil, Hooks{}).matchPath(name, safefs.File, nil); found.reason == "" && group != "" || found.reason != "" && found.group != group {
			t.Errorf("%s: got %+v, expected the group %q", name, found, group)
		}
	}
}

func TestWhichGitConfigIsARisk(t *testing.T) {
	for config, risky := range map[string]bool{
		"[core]\r\n\tbare = false\r\n[remote \"origin\"]\n\turl = https://git.test/a.git\n": false,
		"[core]\nworktree = ../../lib\n":                 true,
		"[CORE] FsMonitor = x":                           true,
		"[core]\nbare = false\\\n[user]\nfsmonitor = x":  true,
		"[extensions]\nrefStorage = reftable":            false,
		"[extensions]\nrefStorage = files:///elsewhere":  true,
		"[include]\npath = other":                        true,
		"[remote \"a\"]\nurl = \"ext:\":x":               true,
		"[remote.a]\nuploadpack = x":                     true,
		"[remote \"a.uploadpack\x00\"]\nurl = x":         true,
		"[submodule \"a\"]\nupdate = !x":                 true,
		"[a setting that git may learn to read one day]": true,
	} {
		if risks := findConfigRisks(location{root: "/project", dir: "lib/.git"}, config); len(risks) > 0 != risky {
			t.Errorf("%q: got the risks %q", config, risks)
		}
	}
}

// Whatever a repository's files hold, the search for risks ends, and nothing that runs a command passes.
func FuzzRiskFinders(f *testing.F) {
	for _, seed := range []string{"[core]\n\tbare = false", "gitdir: ../.git/modules/a", "../..\n", "\"/a\"\n../b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		at := location{root: "/project", dir: "lib/.git"}
		for name, risks := range map[string][]string{
			"config":     findConfigRisks(at, content+"\n\n[core]\nfsmonitor = run\n"),
			"pointer":    findPointerRisks(at, "gitdir: /elsewhere/"+strings.ReplaceAll(content, "..", "")),
			"alternates": findAlternatesRisks(at, content+"\n/elsewhere/objects"),
			"commondir":  findCommonDirRisks(at, content),
		} {
			if len(risks) == 0 {
				t.Errorf("%q has no risk as %s", content, name)
			}
		}
	})
}
