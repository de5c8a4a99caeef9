package guard

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

func testPolicy() Policy { return Policy{Workspace: "/home/dev/src/app", Home: "/home/dev"} }

func hookWith(agent Agent, setting Setting) Hook {
	return Hook{agent, func(Agent, Call) (Setting, error) { return setting, nil }}
}

func TestBuiltInCases(t *testing.T) {
	report, err := Test(testPolicy(), t.TempDir(), nil)
	if err != nil || len(report.Failures) > 0 || report.BuiltIn < 600 {
		t.Fatal(report, err)
	}
}

// A case that is blocked only because it does not parse proves nothing.
func TestBlockCasesMeetABuiltInCheck(t *testing.T) {
	cases, _ := parseCases("block.cases", blockCases)
	for _, c := range cases {
		if got := testPolicy().Explain(c.Command, testPolicy().Workspace); got.Rule == failed(io.EOF).Rule {
			t.Errorf("%s: %s", c.Source, got.Reason)
		}
	}
}

func TestDenyBeatsAskBeatsAllow(t *testing.T) {
	policy := testPolicy()
	policy.Deny = []string{"Bash(terraform *)", "Read(.env)", "Edit(/locked/**)"}
	policy.Ask = []string{"Bash(terraform plan)", "Bash(git push:*)"}
	policy.Allow = []string{"Bash(terraform plan)", "Bash(git *)", "Bash(npx jest *)", "Bash(sudo ls)", "Bash(cat *)"}
	for line, want := range map[string]Verdict{
		"terraform plan":                      Deny,
		"git push; env A=1 terraform init":    Deny,
		"sudo ls":                             Deny,
		"cat sub/.env":                        Deny,
		"cd sub && wc < .env":                 Deny,
		"echo x >> locked/a":                  Deny,
		"sed -i s/a/b/ locked/a":              Deny,
		"git push origin main":                Ask,
		"git status && sh -c 'git -C . push'": Ask,
		"git status && npx jest":              Allow,
		"cat locked/a 2>/dev/null":            Allow,
		"git status && make":                  Pass,
		"git log $(make)":                     Pass,
		"git log > out":                       Pass,
		"./git status":                        Pass,
		"PATH=.; git status":                  Pass,
		"echo terraform .env":                 Pass,
		"":                                    Pass,
	} {
		if got := policy.Explain(line, policy.Workspace); got.Verdict != want {
			t.Errorf("%s: got %+v, want %s", line, got.Decision, want)
		}
	}
}

func TestRulesCoverEachAgentsTools(t *testing.T) {
	for _, c := range []struct {
		agent                 Agent
		rule, tool, hit, miss string
	}{
		{Claude, "Read(.env)", "Read", `{"file_path":"a/.env"}`, `{"file_path":".envrc"}`},
		{Claude, "Read(~/.ssh)", "Grep", `{"path":"/home/dev/.ssh"}`, `{"pattern":"x"}`},
		{Claude, "Edit(*.lock)", "Write", `{"file_path":"a.lock"}`, `{"file_path":"a"}`},
		{Claude, "WebFetch(domain:*.example.com)", "WebFetch", `{"url":"https://A.example.com.:8443/"}`, `{"url":"https://a.example.com@example.org/"}`},
		{Claude, "Task(Explore)", "Agent", `{"subagent_type":"Explore"}`, `{"subagent_type":"Plan"}`},
		{Claude, "Bash(make *)", "Bash", `{"command":"make","Command":"ls"}`, `{"command":"ls","Command":"make"}`},
		{Claude, "mcp__fs__write_file", "mcp__fs__write_file", `{"command":1}`, ""},
		{Codex, "Edit(/ci/**)", "apply_patch", `{"command":"*** Begin Patch\n*** Update File: a\n*** Move to: ci/a\n"}`, `{"command":"*** Add File: a\n+*** Add File: ci/a\n"}`},
		{Codex, "Edit(/ci/**)", "Bash", `{"command":"cd ci && apply_patch <<'E'\n*** Update File: a\nE"}`, `{"command":"apply_patch '*** Update File: a'"}`},
		{Codex, "Bash(make *)", "shell", `{"command":["bash","-lc","make all"]}`, `{"command":["echo","; make"]}`},
		{Gemini, "Read(/a/b)", "run_shell_command", `{"command":"cat b","dir_path":"a"}`, `{"command":"cat b"}`},
		{Gemini, "Edit(go.mod)", "replace", `{"file_path":"go.mod"}`, `{"file_path":"go.sum"}`},
		{Gemini, "WebFetch(domain:example.com)", "web_fetch", `{"prompt":"Sum up (https://example.com)."}`, `{"prompt":"Read https://example.org"}`},
		{Gemini, "mcp__fs", "mcp_fs_read_file", `{}`, ""},
		{Opencode, "Write(/a/**)", "write", `{"filePath":"/home/dev/src/app/a/b"}`, `{"filePath":"/srv/b"}`},
		{Claude, "Bash(make *)", "PowerShell", `{"command":"make all"}`, `{"command":"Get-ChildItem"}`},
		{Claude, "mcp__docs.rs", "mcp__docs_rs__search", `{}`, ""},
		{Gemini, "mcp__fs__move", "mcp_fs_m...ve", `{},"mcp_context":{"server_name":"fs","tool_name":"move"}`, `{},"mcp_context":{"server_name":"fs","tool_name":"read"}`},
		{Gemini, "AskUserQuestion", "ask_user", `{}`, ""},
		{Opencode, "ReadMcpResourceTool", "read_mcp_resource", `{}`, ""},
		{Opencode, "Edit(/ci/**)", "apply_patch", `{"patchText":"*** Add File:ci/a\n+x"}`, `{"patchText":"*** Add File:a\n+x"}`},
		{Opencode, "mcp__fs__*", "fs_read_file", `{}`, ""},
	} {
		policy := testPolicy()
		policy.Deny = []string{c.rule}
		decide := func(tool, input string) Decision {
			text := fmt.Sprintf(`{"cwd":%q,"tool_name":%q,"tool_input":%s}`, policy.Workspace, tool, input)
			return hookWith(c.agent, Setting{Policy: policy}).decide(strings.NewReader(text))
		}
		hit, miss := decide(c.tool, c.hit), decide("mcp__other__tool", c.hit)
		if c.miss != "" {
			miss = decide(c.tool, c.miss)
		}
		if hit.Rule != c.rule || miss.Verdict != Pass {
			t.Errorf("%+v: got %+v and %+v", c, hit, miss)
		}
	}
}

func TestFileRulesFollowLinks(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	if err := errors.Join(os.Mkdir(dir+"/secret", 0o700), os.Symlink("secret", dir+"/link")); err != nil {
		t.Fatal(err)
	}
	if got := (Policy{Workspace: dir, Deny: []string{"Edit(./secret)"}}).Explain("touch link/new/file", dir); got.Verdict != Deny {
		t.Error(got)
	}
}

func TestAnyFailureBlocksWithAReason(t *testing.T) {
	good := func() io.Reader { return shellInput(Codex, "ls", "/") }
	want := func(t *testing.T, hook Hook, stdin io.Reader, reason string) {
		t.Helper()
		var stdout, stderr strings.Builder
		if status := hook.Run(stdin, &stdout, &stderr); status != StatusBlocked || stdout.Len() > 0 || !strings.Contains(stderr.String(), reason) {
			t.Errorf("%s: got %d, %q", reason, status, stderr.String())
		}
	}
	plain := hookWith(Codex, Setting{})
	for input, reason := range map[string]string{
		"": "not a JSON object", "[]": "not a JSON object", `{"tool_name":"Bash"`: "not a JSON object",
		"null": "no tool_name", `{"tool_name":"Bash","tool_input":{"command":null}}`: "no text in command",
		`{"tool_name":"Bash","tool_input":{"command":"echo 'open"}}`: "not valid shell",
		strings.Repeat(" ", maxInput+1):                              "larger than 32 MiB",
	} {
		want(t, plain, strings.NewReader(input), reason)
	}
	want(t, plain, iotest.ErrReader(errors.New("broken pipe")), "broken pipe")
	want(t, hookWith("nobody", Setting{}), good(), "no hook for")
	want(t, hookWith(Codex, Setting{Deny: []string{"Bsh"}}), good(), "can never match")
	want(t, Hook{Codex, func(Agent, Call) (Setting, error) { panic("bug") }}, good(), "crashed: bug")
	synctest.Test(t, func(t *testing.T) {
		silent, writer := io.Pipe()
		defer writer.Close()
		want(t, plain, silent, "did not finish")
	})
}

func TestOwnCasesAsPeopleSaveThem(t *testing.T) {
	cases, err := parseCases("f", "\ufeff# note\r\n[block] \r\n\r\n  a\r\n| b\r\n[pass]\r\n[ -f x ]")
	if err != nil || fmt.Sprint(cases) != "[{f:4 a\nb block} {f:7 [ -f x ] pass}]" {
		t.Error(cases, err)
	}
	for _, text := range []string{"ls", "[pass]\n[blok]\nls"} {
		if _, err := parseCases("f", text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
