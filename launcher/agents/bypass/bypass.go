// Package bypass finds the ways in which a command turns an agent's permission
// prompts off: flags, variables and settings files, also behind env, npx, sh -c
// and other wrappers. What it cannot work out counts as a bypass. It does not
// read scripts, so a script file that starts an agent goes unnoticed.
package bypass

import (
	"path"
	"slices"
	"strings"

	"agentbox/launcher/guard/shell"
	"agentbox/profiles"
)

// Mode says who answers an agent's prompts in place of a person.
type Mode int

// The modes, least permissive first.
const (
	// Prompting leaves the answers to a person.
	Prompting Mode = iota
	// Auto leaves them to a reviewing model.
	Auto
	// Bypass asks nobody.
	Bypass
)

// Finding is one spelling of a mode.
type Finding struct {
	Mode Mode
	// Spelling is the flag, or the setting and its file.
	Spelling string
}

// Findings holds every spelling in a command.
type Findings []Finding

// Spelling gives the first spelling of mode, or "" if there is none.
func (all Findings) Spelling(mode Mode) string {
	for _, finding := range all {
		if finding.Mode == mode {
			return finding.Spelling
		}
	}
	return ""
}

// Place is where a command will run.
type Place struct {
	Dir, Home string
	// Env holds the command's variables as NAME=VALUE.
	Env []string
	// Declared holds the agents that the profile declares, by name.
	Declared map[string]profiles.Agent
	// Locate says where a file that the command would read is to be found from
	// here, or "" if the command will not have it. Nil means at the same path.
	Locate func(path string) string
}

// Find lists what, in argv and the settings it would load, switches prompts off.
func Find(argv []string, at Place) Findings {
	commands, err := shell.Unwrap(argv, shell.Place{Dir: at.Dir, Home: at.Home})
	if err != nil {
		if line := strings.Join(argv, " "); slices.ContainsFunc(agents[:], func(a agent) bool { return strings.Contains(line, a.name) }) {
			return Findings{{Bypass, "a command line that names an agent and cannot be analysed"}}
		}
		return nil
	}
	var found Findings
	for _, command := range commands {
		if !command.Wrapper && len(command.Args) > 0 {
			found = append(found, inspect(command, at)...)
		}
	}
	return found
}

type agent struct {
	name string
	// aliases are its npm package and the other names of its program.
	aliases string
	inspect func(*call)
}

var agents = [...]agent{
	{"claude", "claude-code claude.exe", (*call).claude},
	{"codex", "codex.js", (*call).codex},
	{"gemini", "gemini-cli gemini.js", (*call).gemini},
	{"opencode", "opencode-ai opencode.exe", (*call).opencode},
}

func inspect(command shell.Command, at Place) Findings {
	c := &call{Command: command, at: at, args: command.Args[1:]}
	c.declared()
	program := command.Args[0]
	if shell.OneOf(command.Name(), "node nodejs bun deno") {
		if script := slices.IndexFunc(c.args, func(arg string) bool { return agentAt(arg) != nil }); script >= 0 {
			program, c.args = c.args[script], c.args[script+1:]
		}
	}
	a := agentAt(program)
	if a == nil {
		c.anyProgram()
		return c.found
	}
	a.inspect(c)
	if slices.ContainsFunc(c.args, mayBeFlag) {
		c.add(Bypass, "an argument of "+a.name+" that is known only at run time")
	}
	return c.found
}

// agentAt recognises an agent by its program's name, or by the npm package that holds it.
func agentAt(program string) *agent {
	name := path.Base(program)
	if _, inside, found := strings.CutLast(program, "node_modules/"); found && !strings.Contains("/"+inside, "/.bin/") {
		if strings.HasPrefix(inside, "@") {
			_, inside, _ = strings.Cut(inside, "/")
		}
		name, _, _ = strings.Cut(inside, "/")
	}
	for i := range agents {
		if name == agents[i].name || shell.OneOf(name, agents[i].aliases) {
			return &agents[i]
		}
	}
	return nil
}

func mayBeFlag(arg string) bool {
	return strings.HasPrefix(arg, shell.Unknown) || strings.HasPrefix(arg, shell.Downloaded) || strings.HasPrefix(arg, "-") && !shell.Known(arg)
}
