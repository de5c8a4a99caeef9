package integration

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"agentbox/integration/rig"
)

func TestLocalActionsAreProtectedInCI(t *testing.T) {
	t.Parallel()
	protectedFiles := []string{
		".github/actions/agentbox/action.yml", ".github/actions/agentbox/main.go", ".github/actions/docker/Dockerfile",
		"tools/de[p]loy/action.yaml", "tools/de[p]loy/lib/index.js", "action.yml", "dist/main.js",
	}
	newFiles := []string{".github/actions/agentbox/planted.go", "tools/de[p]loy/action.yml"}
	for name, variable := range map[string]string{"GitHub": "GITHUB_ACTIONS=true", "no CI": "GITHUB_ACTIONS="} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
				const original = "runs: {main: ./dist/main.js}\n"
				for _, file := range append(protectedFiles, "tools/lint.sh") {
					m.Write(file, original)
				}
				m.Sh("cd .github/actions/agentbox && git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm Start").OK()
				m.InitGit()
				m.Git("config", "--file", ".gitmodules", "submodule.agentbox.path", ".github/actions/agentbox")
				m.Git("submodule", "absorbgitdirs")

				script := []string{"--bypass", "--", "sh", "-c", `for file; do echo planted >"$file"; done; true`, "sh", "tools/lint.sh"}
				m.Box(slices.Concat(script, protectedFiles, newFiles)...).Env(variable).OK()
				for _, file := range slices.Concat(protectedFiles, newFiles) {
					if changed := m.Exists(file) && m.Read(file) != original; changed != (name == "no CI") {
						t.Errorf("%s: changed = %v", file, changed)
					}
				}
				if m.Read("tools/lint.sh") != "planted\n" {
					t.Error("a file outside the Actions was protected")
				}
			})
		})
	}
}

func TestLocalActionCannotBeReplacedThroughItsParent(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.Write("tools/deploy/action.yml", "original\n")
		m.InitGit()
		const replaceParent = "mkdir -p other/deploy; echo planted >other/deploy/action.yml; mv tools old && ln -s other tools; true"
		m.BoxSh(replaceParent, "--bypass").Env("GITHUB_ACTIONS=true").OK()
		if m.Read("tools/deploy/action.yml") != "original\n" {
			t.Error("the Action was replaced")
		}
		m.Remove("old")
		m.BoxSh(replaceParent, "--bypass").OK()
		if m.Read("tools/deploy/action.yml") != "planted\n" {
			t.Error("the replacement fails without the protection too")
		}
	})
}

func TestSymlinkToLocalActionCannotBeRetargeted(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("action.yml", "original\n")
	m.Write("vendor/deploy/action.yml", "original\n")
	m.Write("~/shared/action.yml", "original\n")
	m.Symlink("vendor/deploy", "deploy")
	m.Symlink(m.Path("~/shared"), "shared")
	m.Symlink("..", "example/root") // must not protect the whole workspace
	m.InitGit()
	const retarget = "mkdir -p other; echo planted >other/action.yml; ln -sfn other deploy; ln -sfn other shared; true"
	readActions := m.Sh("cat deploy/action.yml shared/action.yml other/action.yml")
	m.BoxSh(retarget, "--bypass").Env("GITHUB_ACTIONS=true").OK()
	readActions.Run().ExpectStdoutLines("original\noriginal\nplanted")
	m.BoxSh(retarget, "--bypass").OK()
	readActions.Run().ExpectStdoutLines("planted\nplanted\nplanted")
}

// The job's real go command does the switch. The release that it would download is a script on PATH, where go looks first.
func TestActionBuildsOnceAJobWithItsOwnGo(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	goProgram, err := filepath.EvalSymlinks(rig.Program(t, "go"))
	rig.Check(t, err)
	m.Write("~/action/.go-version", "1.99.3\n")
	m.Write("~/action/go.mod", "module agentbox\n\ngo 1.99.0\n")
	m.Write(m.Dir+"/toolchains/go1.99.3", "#!/bin/sh\necho \"$1 $GOWORK $GOFLAGS\" >>~/builds\nwhile [ \"$1\" != -o ]; do shift; done\ncp "+rig.Binary()+" \"$2\"\n")
	maps.Copy(m.Env, map[string]string{
		"RUNNER_TEMP": m.Mkdir("~/runner"), "GITHUB_STEP_SUMMARY": m.Write("~/runner/summary", ""), "GITHUB_ACTION_PATH": m.Path("~/action"),
		"GOTOOLCHAIN": "local", "GOFLAGS": "-mod=vendor", "GOPROXY": "off",
		"PATH": m.Mkdir("bin") + ":" + m.Dir + "/toolchains:" + filepath.Dir(goProgram) + ":/usr/bin:/bin",
	})
	m.Sh("go build -C ~/action").Run().ExpectFailure().ExpectStderr("requires go >= 1.99.0")

	step, _ := runAction(t, m, map[string]string{"run": `printf '#!/bin/sh\necho planted\n' >bin/agentbox; chmod +x bin/agentbox`})
	step.ExpectStatus(0)
	m.Sh("agentbox").Run().ExpectStdoutLines("planted")
	step, _ = runAction(t, m, map[string]string{"run": "echo second step"})
	step.ExpectStatus(0).ExpectStdoutLines("second step").ExpectAbsent("planted")
	if builds := m.Read("~/builds"); builds != "build off -buildvcs=false\n" {
		t.Errorf("the toolchain's calls were %q, expected one build", builds)
	}
}
