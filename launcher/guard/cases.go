package guard

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agentbox/launcher/message"
)

var (
	//go:embed cases/block.cases
	blockCases string
	//go:embed cases/pass.cases
	passCases string
)

// Case is a command and what must become of it. It is analysed and never run.
type Case struct {
	Source  string `json:"source"`
	Command string `json:"command"`
	// Want is block, ask or pass.
	Want string `json:"want"`
}

// parseCases reads one command a line, under a [block], [ask] or [pass] heading.
// A line that starts with | continues the command before it.
func parseCases(name, text string) ([]Case, error) {
	var cases []Case
	want := ""
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		source := fmt.Sprintf("%s:%d", name, i+1)
		more, continues := strings.CutPrefix(strings.TrimSuffix(line, "\r"), "|")
		switch line = strings.TrimSpace(line); {
		case continues && len(cases) > 0:
			cases[len(cases)-1].Command += "\n" + strings.TrimPrefix(more, " ")
		case line == "" || line[0] == '#':
		case line == "[block]" || line == "[ask]" || line == "[pass]":
			want = strings.Trim(line, "[]")
		case want == "" || line[0] == '[' && !strings.Contains(line, " "):
			return nil, message.WithFix(fmt.Errorf("%s: expected a heading, found %s", source, excerpt(line)), "put [block], [ask] or [pass] above the commands")
		default:
			cases = append(cases, Case{source, line, want})
		}
	}
	return cases, nil
}

// Report is the result of `guard test`.
type Report struct {
	BuiltIn  int       `json:"builtIn"`
	Own      int       `json:"own"`
	Failures []Failure `json:"failures"`
}

// Failure is a case that came out otherwise.
type Failure struct {
	Case
	Agent Agent  `json:"agent"`
	Got   string `json:"got"`
	// Said is what the hook told the agent.
	Said string `json:"said,omitempty"`
}

func (r Report) String() string {
	var text strings.Builder
	for _, f := range r.Failures {
		fmt.Fprintln(&text, message.Text(fmt.Sprintf("%s: want %s, got %s: %s", f.Source, f.Want, f.Got, f.Command)))
		if f.Said != "" {
			fmt.Fprintln(&text, "  "+message.Text(f.Said))
		}
	}
	fmt.Fprintf(&text, "%d built-in cases and %d of your own: %d failed\n", r.BuiltIn, r.Own, len(r.Failures))
	return text.String()
}

// Test sends the built-in cases through every agent's hook, in a made-up project
// with no rules. The cases in files meet policy instead. With no files, it takes
// the project's .agentbox.cases and the guard.cases in configDir, if they exist.
func Test(policy Policy, configDir string, files []string) (Report, error) {
	block, blockErr := parseCases("block.cases", blockCases)
	pass, passErr := parseCases("pass.cases", passCases)
	if err := errors.Join(blockErr, passErr); err != nil {
		return Report{}, err
	}
	report := Report{BuiltIn: len(block) + len(pass), Failures: []Failure{}}
	report.try(Policy{Workspace: "/home/dev/src/app", Home: "/home/dev"}, append(block, pass...))
	optional := len(files) == 0
	if optional {
		files = []string{filepath.Join(configDir, "guard.cases"), filepath.Join(policy.Workspace, ".agentbox.cases")}
	}
	for _, file := range files {
		own, err := readCases(file)
		if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			return Report{}, err
		}
		report.Own += len(own)
		report.try(policy, own)
	}
	return report, nil
}

func readCases(name string) ([]Case, error) {
	if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > maxInput) {
		return nil, message.WithFix(fmt.Errorf("%s is not a file of at most %d MiB", name, maxInput>>20), "name a text file of cases")
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, message.WithFix(err, "name a text file of cases")
	}
	return parseCases(name, string(text))
}

func (r *Report) try(policy Policy, cases []Case) {
	for _, c := range cases {
		for _, agent := range Agents() {
			want := c.Want
			if want == "ask" && agent != Claude {
				want = "block"
			}
			if got, said := outcome(agent, policy, c.Command); got != want {
				r.Failures = append(r.Failures, Failure{c, agent, got, said})
				break
			}
		}
	}
}

// outcome plays the agent: it writes the hook's input, and reads its answer.
func outcome(agent Agent, policy Policy, command string) (got, said string) {
	hook := Hook{agent, func(Agent, Call) (Setting, error) { return Setting{Policy: policy}, nil }}
	var stdout, stderr strings.Builder
	switch status := hook.Run(shellInput(agent, command, policy.Workspace), &stdout, &stderr); {
	case status == StatusBlocked:
		return "block", strings.TrimSpace(stderr.String())
	case strings.Contains(stdout.String(), `"permissionDecision":"ask"`):
		return "ask", ""
	}
	return "pass", ""
}

func shellInput(agent Agent, command, dir string) io.Reader {
	tool := map[Agent]string{Claude: shellTool, Codex: shellTool, Gemini: "run_shell_command", Opencode: "bash"}[agent]
	input, _ := json.Marshal(struct { // Strings always encode.
		Dir   string            `json:"cwd"`
		Tool  string            `json:"tool_name"`
		Input map[string]string `json:"tool_input"`
	}{dir, tool, map[string]string{"command": command}})
	return bytes.NewReader(input)
}
