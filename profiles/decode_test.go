package profiles

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
)

func TestMistakesNameTheLineAndTheFix(t *testing.T) {
	for config, want := range map[string][]string{
		"agent: a\nhideRoot: [x]":                           {`:2: unknown key "hideRoot"`, `did you mean "hideRoots"?`},
		"hide_roots: [x]":                                   {`did you mean "hideRoots"?`},
		"network:\n  alow: [a.com]":                         {`:2: network: unknown key "alow"`, `did you mean "allow"?`},
		"network:\nallow: [a.com]":                          {`:2: unknown key "allow"`, `indent "allow" under "network"`},
		"mode: bypassPermissions":                           {"a project cannot turn bypass on"},
		"bypass: true":                                      {"pass --bypass"},
		"network: off\n\nnetwork: allowlist":                {`:3: duplicate key "network", already on line 1`},
		"hideRoots: secrets":                                {":1: hideRoots: expected a list"},
		"hideRoots: [!secrets ]":                            {"as a tag"},
		`hideRoots: ["!keep"]`:                              {"cannot make an exception"},
		`hideRoots: ["a[b"]`:                                {"is not a glob"},
		`hideRoots: ['config\secrets']`:                     {"separate folders with /"},
		"hideRoots: [$HOME/.ssh]":                           {"start with ~/"},
		"hideRoots: [~other/x]":                             {"start with ~/"},
		"hideRoots:\n  - a\n  -":                            {":3: hideRoots: the value is empty"},
		"hideRoots:\n  - *.pem":                             {":2: not valid YAML", "put quotes"},
		"limits:\n\ttimeout: 1h":                            {":2: not valid YAML", "no tabs"},
		"hideRoots: [caf\xe9]":                              {"save the file as UTF-8"},
		"agent: a\n---\nagent: b":                           {":2: a second YAML document"},
		"```yaml\nagent: a\n```":                            {"remove the ``` lines"},
		"agent:\u00a0a\nmode: plan":                         {"no-break spaces"},
		"- agent":                                           {":1: expected keys and values"},
		" \r\n":                                             {"the file is empty"},
		"network: on":                                       {"is not off or allowlist"},
		"network:":                                          {"is not off or allowlist"},
		"network:\n  allow:":                                {"write [] to allow nothing"},
		`network: {allow: [" "]}`:                           {"the value is empty"},
		`network: {allow: ""}`:                              {"expected a list"},
		"network: {allow: [10.0.0.1]}":                      {"not by address"},
		`network: {allow: ["https://a.com/docs"]}`:          {"has a path"},
		`network: {allow: ["preset:nmp"]}`:                  {`did you mean "npm"?`},
		"network: {allow: [{methods: [GET]}]}":              {`has no "host"`},
		"network: {allow: [{host: a.com, methods: []}]}":    {"methods: the list is empty"},
		"network: {allow: [{host: a.com, methods: [GTE]}]}": {`did you mean "GET"?`},
		"network: {allow: [{host: a.com, paths: [api]}]}":   {"start it with a slash"},
		"network: {publish: [70000]}":                       {"is not a port"},
		"network: {privateRanges: [10.0/8]}":                {"is not an address range"},
		"engine: dokcer":                                    {`did you mean "docker"?`},
		"keepHome: maybe":                                   {"is not true or false"},
		"limits: {timeout: 30}":                             {"give a unit"},
		"limits: {memory: 8}":                               {"give a unit"},
		"limits: {memory: 1e99GiB}":                         {"is not a size"},
		"limits: {pids: -1}":                                {"is not a whole number"},
		"limits: {cpus: NaN}":                               {"is not a number"},
		"env: {A: b}":                                       {"expected a list"},
		"credentials: [{host: a.com}]":                      {"where the secret comes from"},
		`credentials: [{env: A, host: "*"}]`:                {"every host"},
		"permissions: {deny: ['bash(rm *)']}":               {"can never match", "write Bash"},
		"hideRoots: [“secrets”]":                            {"typographic quote"},
		"hideRoots: [~/secrets\u00a0]":                      {"ends with a space"},
		"protect: {lift: [../x]}":                           {"is not a relative glob"},
		"writableRoots: [gone]":                             {":1: writableRoots: ROOT/work/app/gone: no such file"},
	} {
		t.Run(config, func(t *testing.T) {
			f := newFixture(t)
			f.write(projectFile, config)
			f.refused(Flags{}, append(want, "ROOT/"+projectFile)...)
		})
	}
}

func TestAllMistakesComeAtOnce(t *testing.T) {
	f := newFixture(t)
	f.write(userFile, "agnet: x")
	f.write(projectFile, "hideRoot: [a]\nlimits: {pids: many}\nextends: nothing")
	text := f.refused(Flags{Timeout: "soon"}, "config.yaml:1:", ".agentbox.yaml:1:", ".agentbox.yaml:2:", ".agentbox.yaml:3:", "--timeout:")
	equal(t, strings.Count(text, "\nfix: "), 5)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "network: off\nhideRoots: [a b, é]\n"
	for plain, spellings := range map[string][]string{
		clean: {
			"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
			"---\n" + clean + "---\n",
			"network: false\nhideRoots: [./a b/, é//]",
			"network: \"off\"  # for now\nhideRoots:\n- 'a b'\n- é\nenv:\n",
			`{"network": "OFF", "hideRoots": ["a b", "\u00e9"]}`,
		},
		"network: {deny: [a.com, 'b.com:8443']}": {`network: {deny: [A.COM., "HTTPS://b.com:8443/"]}`},
		"hideRoots: [ROOT/home]":                 {"hideRoots: [~]", "hideRoots: ['~/']"},
		"limits: {timeout: 90m, memory: 1GiB}":   {"limits: {timeout: 1h 30m, memory: 1024 mb}"},
		"hideRoots: [a]\nprivateRoots: [a]":      {"hideRoots: &same [a]\nprivateRoots: *same"},
		"{}":                                     {"# nothing yet\n"},
	} {
		f := newFixture(t)
		f.write(projectFile, plain)
		want := f.load(Flags{}).Profile
		for _, spelling := range spellings {
			f.write(projectFile, spelling)
			equal(t, f.load(Flags{}).Profile, want)
		}
	}
}

func TestFilesThatAreNoConfig(t *testing.T) {
	f := newFixture(t)
	f.write("work/app/.agentbox.yml", "network: off")
	f.refused(Flags{}, "rename it to .agentbox.yaml")
	f.link(projectFile, "gone")
	f.refused(Flags{}, "a symbolic link to nothing")
	must(t, os.Remove(f.path(projectFile)))
	must(t, syscall.Mkfifo(f.path(projectFile), 0o600))
	f.refused(Flags{}, "not a regular file")
}

func TestOversizedInput(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "#"+strings.Repeat("x", maxFileSize))
	f.refused(Flags{}, "larger than 256 KiB")

	f.write(projectFile, "credentials:\n- &a {host: a.com, command: ["+strings.Repeat("x,", 5000)+"]}\n"+strings.Repeat("- *a\n", 5000))
	f.refused(Flags{}, "counting each use of an alias")
	f.write(projectFile, "env:\n- &a A="+strings.Repeat("x", 100_000)+"\n"+strings.Repeat("- *a\n", 5000))
	f.refused(Flags{}, "counting each use of an alias")

	f.write(projectFile, "hideRoots: ['"+strings.Repeat("{,*}", 40)+"']\nprotect: {add: ['"+strings.Repeat("{,*}", 40)+"']}")
	equal(t, strings.Count(f.refused(Flags{}), "too many combinations"), 2)
	f.write(projectFile, "hideRoots: ["+strings.Repeat("a/", maxPath)+"]")
	f.refused(Flags{}, "too long for a path")

	bomb := "hideRoots:\n- &a0 [x, x]\n"
	for i := range 60 {
		bomb += fmt.Sprintf("- &a%d [*a%d, *a%d]\n", i+1, i, i)
	}
	f.write(projectFile, bomb)
	f.refused(Flags{}, "expected a single value")
}

// TestANewKeyWidensUnlessItSaysOtherwise stands for keys that come later.
func TestANewKeyWidensUnlessItSaysOtherwise(t *testing.T) {
	for _, sample := range []any{"text", true, int64(1), []string{"a"}, map[string]string{"a": "b"}} {
		v := reflect.ValueOf(sample)
		k := &key{Type: v.Type(), path: "new"}
		with := []*Setting{newSetting(k, v, Origin{})}
		equal(t, []int{len(widenings(nil, with, "/")), len(widenings(with, nil, "/")), len(widenings(with, with, "/"))}, []int{1, 1, 0})
	}
}

func TestTagsFitTheirTypes(t *testing.T) {
	for _, k := range rootKey().leaves() {
		kind := k.Type.Kind()
		fits := map[string]bool{
			"":            true,
			tightensMore:  kind == reflect.Slice,
			tightensFewer: kind == reflect.Slice || kind == reflect.Map,
			tightensTrue:  kind == reflect.Bool,
			tightensFalse: kind == reflect.Bool,
			tightensLower: kind == reflect.Int64 || kind == reflect.Float64,
		}
		if !fits[k.tightens()] {
			t.Errorf("%s: tightens:%q does not fit a %s", k.path, k.tightens(), kind)
		}
	}
}

// FuzzProject checks that no file crashes the loader or acts on a terminal, and
// that one which needs no trust gives nothing away.
func FuzzProject(fuzz *testing.F) {
	for _, seed := range []string{everyKey, starter("/"), "network: off", "a: &a [*a]", "network: {allow: []}", "extends: ci\nenv: [\"A=\\e[2J\"]"} {
		fuzz.Add(seed)
	}
	f := newFixture(fuzz)
	f.write(userFile, "extends: readonly\nhideRoots: [.env]\nlimits: {pids: 100}")
	fuzz.Fuzz(func(t *testing.T, config string) {
		must(t, os.WriteFile(f.path(projectFile), []byte(config), 0o600))
		r, err := inspect(f.dirs, f.cwd, Flags{}, f.path(managedFile))
		if err != nil {
			return
		}
		var shown strings.Builder
		must(t, r.Print(&shown))
		if text := strings.ReplaceAll(shown.String()+r.Trust.String(), "\n", ""); strings.ContainsFunc(text, isUnprintable) {
			t.Errorf("unprintable output: %q", text)
		}
		n := r.Network
		grants := len(r.WritableRoots) + len(r.ReadableRoots) + len(r.Env) + len(r.Credentials) + len(r.Git.Push) + len(r.Protect.Lift) + len(n.HostPorts)
		open := !n.Off && (n.Remotes || len(n.Allow) > 0)
		loose := !r.ReadOnlyWorkspace || len(r.HideRoots) == 0 || r.Limits.Pids == 0 || r.Limits.Pids > 100 || r.Engine != "auto" || r.Image != ""
		if r.Check() == nil && (grants > 0 || open || loose) {
			t.Errorf("widened without trust: %+v", r.Profile)
		}
	})
}
