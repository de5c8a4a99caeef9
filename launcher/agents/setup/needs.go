package setup

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"agentbox/launcher/guard/shell"
	"agentbox/launcher/plan"
)

// Bounds on what a project can make the launcher look through.
const (
	maxNeeds       = 200
	maxScriptBytes = 64 << 10
)

// Needs lists the programs and scripts that the hooks and MCP servers of the
// caller, its plugins and the project are sure to start, for an agent that
// works in dir. It also reports whether there is any hook.
func (o *Own) Needs(dir string) (_ []plan.Need, hasHooks bool) {
	n := needs{Own: o, project: dir}
	n.servers(o.Servers)
	for _, name := range slices.Sorted(maps.Keys(o.Settings)) {
		n.hooks(Table(o.Settings[name], "hooks"), filepath.Join(o.dir, name))
	}
	// The agent reports a project's or a plugin's file that cannot be read.
	for _, name := range o.layout.Project {
		settings, _ := o.host.Document(filepath.Join(dir, name))
		n.hooks(Table(settings, "hooks"), name)
		n.servers(Table(settings, o.layout.ServersKey))
	}
	if o.layout.Plugins != nil {
		for _, n.plugin = range o.layout.Plugins(o.Settings) {
			hooks, _ := o.host.Document(n.source(n.plugin + "/hooks/hooks.json"))
			servers, _ := o.host.Document(n.source(n.plugin + "/.mcp.json"))
			n.hooks(Table(hooks, "hooks"), "the plugin "+n.plugin)
			n.servers(servers) // a plugin may leave the outer key out
			n.servers(Table(servers, o.layout.ServersKey))
		}
	}
	return n.found, n.hasHooks
}

type needs struct {
	*Own
	project, plugin string
	found           []plan.Need
	hasHooks        bool
}

// variable gives what a hook is sure to find in one, or "".
func (n *needs) variable(name string) string {
	switch name {
	case "HOME":
		return n.host.Home
	case "PWD", "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR":
		return n.project
	case "CLAUDE_PLUGIN_ROOT":
		return n.plugin
	}
	return ""
}

// source is where the box's file comes from, or "" if it is the image's.
func (n *needs) source(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(n.project, path)
	}
	if rest, copied := strings.CutPrefix(path, filepath.Join(n.host.Home, n.layout.Dir)+"/"); copied {
		return filepath.Join(n.dir, rest)
	} else if strings.HasPrefix(path, n.project+"/") {
		return path
	}
	return ""
}

// add reports whether the need is new.
func (n *needs) add(need plan.Need) bool {
	isNew := need.Program != "" && len(n.found) < maxNeeds &&
		!slices.ContainsFunc(n.found, func(known plan.Need) bool { return known.Program == need.Program })
	if isNew {
		n.found = append(n.found, need)
	}
	return isNew
}

// command takes a program, the script that it is to interpret, and what a shell
// script starts in turn. An unknown word is empty.
func (n *needs) command(argv []string, by string) {
	script, interpreter := argv[0], filepath.Base(argv[0])
	isNew := n.add(plan.Need{Program: script, By: by})
	if shell.OneOf(interpreter, "sh bash python python3 node ruby perl") {
		if len(argv) < 2 || strings.HasPrefix(argv[1], "-") || filepath.Ext(argv[1]) == "" {
			return
		}
		script = argv[1]
		isNew = n.add(plan.Need{Program: script, By: by, Script: true})
	}
	if !isNew || script == interpreter {
		return
	}
	text, _ := n.host.read(n.source(script), maxScriptBytes)
	first, _, _ := strings.Cut(string(text), "\n")
	if shell.OneOf(interpreter, "sh bash") || strings.HasPrefix(first, "#!") && slices.ContainsFunc(strings.Fields(first), func(word string) bool {
		return shell.OneOf(filepath.Base(word), "sh bash")
	}) {
		n.line(string(text), by)
	}
}

func (n *needs) servers(servers Document) {
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server := Table(servers, name)
		words := List(server, "command")
		if len(words) == 0 {
			words = append([]any{server["command"]}, List(server, "args")...)
		}
		argv := make([]string, len(words))
		for i, word := range words {
			text, _ := word.(string)
			if text = strings.ReplaceAll(text, "${CLAUDE_PLUGIN_ROOT}", cmp.Or(n.plugin, "$")); !strings.ContainsAny(text, "${") {
				argv[i] = text
			}
		}
		if server["enabled"] != false && server["disabled"] != true && server["cwd"] == nil {
			n.command(argv, fmt.Sprintf("the MCP server %q", name))
		}
	}
}

// hooks reads the shape that all the agents share: events, then groups, then hooks.
func (n *needs) hooks(events Document, file string) {
	for _, event := range slices.Sorted(maps.Keys(events)) {
		for _, group := range List(events, event) {
			group, _ := group.(Document)
			for _, hook := range List(group, "hooks") {
				hook, _ := hook.(Document)
				n.hasHooks = true
				n.line(Text(hook, "command"), fmt.Sprintf("a %s hook in %s", event, file))
			}
		}
	}
}

// line takes the commands that run whatever happens. One behind a condition may
// well be there for another system.
func (n *needs) line(line, by string) {
	if len(line) > maxScriptBytes || strings.Count(line, "(") > 1000 {
		return
	}
	script, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return
	}
	settled := true
	syntax.Walk(script, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.BinaryCmd:
			settled = settled && node.Op != syntax.OrStmt
		case *syntax.IfClause, *syntax.CaseClause, *syntax.WhileClause, *syntax.ForClause, *syntax.TestClause, *syntax.FuncDecl, *syntax.DeclClause:
			settled = false
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				settled = settled && !slices.ContainsFunc(node.Assigns, func(a *syntax.Assign) bool { return a.Name.Value == "PATH" })
				break
			}
			argv := n.words(node.Args[:min(2, len(node.Args))])
			if shell.OneOf(argv[0], "[ test command type which hash cd pushd source . eval alias exit return") {
				settled = false
			} else if settled && !shell.OneOf(argv[0], builtins) {
				n.command(argv, by)
			}
		}
		return settled
	})
}

const builtins = ": echo printf true false exec read set shopt unset trap wait pwd kill umask ulimit shift mapfile readarray getopts builtin disown jobs"

// words leaves a word empty when only running would tell it.
func (n *needs) words(words []*syntax.Word) []string {
	texts := make([]string, len(words))
	config := &expand.Config{Env: expand.FuncEnviron(n.variable), NoUnset: true, ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", nil }}
	for i, word := range words {
		if text, err := expand.Literal(config, word); err == nil && !strings.ContainsAny(text, `*\`) {
			texts[i] = text
		}
	}
	return texts
}
