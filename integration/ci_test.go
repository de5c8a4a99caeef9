package integration

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gopkg.in/yaml.v3"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
)

func repositoryFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(rig.Repository(), name))
	rig.Check(t, err)
	return string(text)
}

// ciExample is a YAML block of docs/ci.md.
func ciExample(t *testing.T, number int) string {
	return codeBlocks(repositoryFile(t, "docs/ci.md"), "yaml")[number]
}

// runAction does a runner's part. It returns the first step's result, and the Action's outputs.
func runAction(t *testing.T, m *rig.Machine, inputs map[string]string, duringRun ...func(*rig.Process)) (rig.Result, map[string]string) {
	var action struct {
		Inputs  map[string]struct{ Default string }
		Outputs map[string]struct{ Value string }
		Runs    struct {
			Steps []struct {
				ID, Run string
				Env     map[string]string
			}
		}
	}
	rig.Check(t, yaml.Unmarshal([]byte(repositoryFile(t, "action.yml")), &action))
	known := map[string]string{}
	for name, input := range action.Inputs {
		if known["inputs."+name] = inputs[name]; inputs[name] == "" {
			known["inputs."+name] = input.Default
		}
	}
	evaluate := func(expression string) string {
		value, defined := known[strings.Trim(expression, "${} ")]
		if !defined {
			t.Fatalf("%s is not defined", expression)
		}
		return value
	}
	var results []rig.Result
	for _, step := range action.Runs.Steps {
		m.Remove("~/runner/output")
		script := m.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step.Run).Env("GITHUB_OUTPUT=" + m.Write("~/runner/output", ""))
		for name, expression := range step.Env {
			script.Env(name + "=" + evaluate(expression))
		}
		process := script.Start()
		if len(duringRun) > 0 && step.ID == "run" {
			duringRun[0](process)
		}
		results = append(results, process.Wait())
		for line := range strings.Lines(m.Read("~/runner/output")) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			known["steps."+step.ID+".outputs."+name] = value
		}
	}
	results[1].ExpectStatus(0)
	outputs := map[string]string{}
	for name, output := range action.Outputs {
		outputs[name] = evaluate(output.Value)
	}
	return results[0], outputs
}

func TestActionRunsABoxAndWritesTheSummary(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	m.InitGit()
	m.Git("config", "http.https://github.test/.extraheader", "AUTHORIZATION: basic runner-token")
	m.Git("remote", "add", "origin", "https://gitlab-ci-token:runner-token@gitlab.test/team/project.git")
	m.Host("docs.test").HTTP(rig.Text("allowed\n"))
	maps.Copy(m.Env, map[string]string{
		"GITHUB_ACTIONS": "true", "RUNNER_TEMP": m.Mkdir("~/runner"), "GITHUB_STEP_SUMMARY": m.Write("~/runner/summary", ""),
		"GITHUB_TOKEN": "runner-token", "ACTIONS_RUNTIME_TOKEN": "runner-token", "CI_JOB_TOKEN": "runner-token",
	})
	const search = `{ cat /proc/[0-9]*/environ; git config -l; grep -rh runner .git; } 2>/dev/null | grep -a 'runner-toke[n]' || echo no-token`
	m.Sh(search).Run().ExpectAbsent("no-token")

	step, outputs := runAction(t, m, map[string]string{"fail-on": "blocked, held", "flags": "--allow docs.test\r\n\n--env=TWO=a b\n", "run": search + `
		id -u; curl -s docs.test; echo "$TWO"; test ! -e ~/runner/summary
		printf '::add-'; sleep 0.1; echo 'mask::x'; echo 'a ##[error]b' >&2
		mkdir -p '.github/workflows'; touch '.github/workflows/##[warning]<b>.yml' .envrc`})
	step.ExpectStatus(1).ExpectStdoutContains("::stop-commands::", "no-token\n", "allowed\na b\n::add-mask_::x").ExpectStderr("##[error_]b", "##[warning_]").
		ExpectAbsent("runner-token", "\n0\n", "::add-mask::", "##[error]", "##[warning]")
	expectReport(t, m, outputs["report"], record.Exited, 1)
	if outputs["outcome"] != "exited" || outputs["exit-code"] != "1" || !strings.Contains(m.Read(outputs["html"]), "Timeline") {
		t.Errorf("outputs: %v", outputs)
	}
	for _, command := range []string{"logs", "diff", "report", "report --json", "ps --all"} {
		m.Sh("agentbox "+command).Run().ExpectStatus(0).ExpectAbsent("\n::add-mask::", "##[error]", "##[warning]")
	}
	m.Sh("GITHUB_ACTIONS= agentbox logs").Run().ExpectStdoutLines("::add-mask::x").ExpectStderr("##[error]b")
	m.Sh(`agentbox run echo ::error::x >~/saved; grep -qx ::error::x ~/saved`).OK()

	m.BoxSh(`printf ::add-; sleep 0.2; echo mask::x >&2; sleep 0.2; printf '##[err'`, "--bypass").OK()
	m.Sh("{ agentbox logs; agentbox run -q echo 'or]x'; } 2>&1").Run().ExpectStdoutContains("::add-", "##[err_or]x").ExpectAbsent("::add-mask::")
	m.Sh("env -u GITHUB_ACTIONS SUDO_USER=runner agentbox run echo ::error::x; exit").Run().ExpectStdoutLines("::error_::x")

	const tokens = `env | grep -e =runner-token -e ^GITHUB_STEP_SUMMARY | sort`
	if left := m.BoxSh(tokens, "--engine", "host", "--env", "CI_JOB_TOKEN").OK(); left != "CI_JOB_TOKEN=runner-token" {
		t.Errorf("the host engine passed on %q", left)
	}

	step, outputs = runAction(t, m, map[string]string{"run": "true", "timeout": "$(touch ran)"})
	if step.ExpectStatus(125).ExpectStderr("timeout"); outputs["outcome"] != "refused" || m.Exists("ran") {
		t.Errorf("outputs: %v", outputs)
	}
	m.Sh("cat $GITHUB_STEP_SUMMARY").Run().ExpectStdoutLines("- **held** `.envrc` direnv runs it when the directory is entered", "**Refused with status 125**")
}

func TestActionSummarisesARunThatTheRunnerKilled(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Env["RUNNER_TEMP"], m.Env["GITHUB_STEP_SUMMARY"] = m.Mkdir("~/runner"), m.Write("~/runner/summary", "")
	_, outputs := runAction(t, m, map[string]string{"run": interruptedWork}, func(step *rig.Process) {
		step.Stdout.WaitFor("\nup\n")
		step.Signal(syscall.SIGKILL)
	})
	expectNothingLostOrLeft(t, m, expectReport(t, m, outputs["report"], record.Failed, 125))
	m.Sh("cat $GITHUB_STEP_SUMMARY").Run().ExpectStdoutContains("**Failed with status 125")
}

func TestActionAndItsExamplePassActionlint(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.InitGit()
	m.Write(".github/actions/agentbox/action.yml", repositoryFile(t, "action.yml"))
	m.Write(".github/workflows/example.yml", ciExample(t, 0))
	m.Command(rig.Program(t, "actionlint")).OK()
	m.Write(".github/workflows/typo.yml", strings.Replace(ciExample(t, 0), "fail-on:", "fail-of:", 1))
	m.Command(rig.Program(t, "actionlint")).Run().ExpectFailure().ExpectStdoutContains(`"fail-of" is not defined`)
}

func TestGitLabExampleRuns(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	var jobs struct {
		Fix struct {
			Script []string
			After  []string `yaml:"after_script"`
		}
	}
	rig.Check(t, yaml.Unmarshal([]byte(ciExample(t, 1)), &jobs))
	m.Write(m.Dir+"/bin/claude", "#!/bin/sh\nprintf '\\033[0Ksection_start:17:a[collapsed=true]\\r\\033[0K'; touch fixed; ln -s ~/victim agentbox/report.html\n")
	m.Env["PATH"] = m.Dir + "/bin:" + m.Env["PATH"]
	m.Env["GITLAB_CI"], m.Env["CI_PROJECT_DIR"], m.Env["ANTHROPIC_API_KEY"] = "true", m.Project, modelKey
	m.Mkdir("agentbox")
	m.Sh(strings.Join(jobs.Fix.Script, "\n")).Run().ExpectStatus(0).ExpectStdoutContains("section_start:1_7:a")
	m.Sh(strings.Join(jobs.Fix.After, "\n")).OK()
	if !strings.Contains(m.Read("agentbox/report.html"), "fixed") || m.Exists("~/victim") {
		t.Error("the page lacks the change, or was written through the box's link")
	}
}

func TestInAJobContainerTheBoxIsNestedOrTheHostEngineIsNamed(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	job := func(flags string) rig.Result {
		return dockerRun(m, "-e HOME=/root -v /root -v /srv -w /srv "+flags, "run", "--bypass", "--profile", "ci", "sh", "-c", "touch made && id -u").Run()
	}
	job("").ExpectRefusal("--engine host")
	const unconfined = "--security-opt seccomp=unconfined --security-opt systempaths=unconfined --security-opt apparmor=unconfined"
	job(unconfined).ExpectRefusal("CAP_SYS_ADMIN", "--engine host")
	if nested := job(unconfined + " --cap-add SYS_ADMIN --cap-add SYS_PTRACE").ExpectStatus(0).ExpectStderr("native engine"); nested.Stdout == "0\n" {
		t.Error("the command ran as root")
	}
}
