package guard

import (
	"fmt"
	"strings"

	"agentbox/launcher/guard/shell"
	"agentbox/launcher/message"
)

// Explanation is a decision, with the simple commands that it was made on.
type Explanation struct {
	Decision
	Commands []Step `json:"commands"`
}

// Step is one simple command and the folder that it would run in.
type Step struct {
	Command string `json:"command"`
	Dir     string `json:"dir"`
}

// Explain decides on a shell line that would start in dir.
func (p Policy) Explain(line, dir string) Explanation {
	call := Call{Tool: shellTool, Subject: line, Dir: dir}
	explanation := Explanation{Decision: p.Decide(call), Commands: []Step{}}
	commands, _ := p.commands(call) // The decision tells of an error.
	for _, c := range commands {
		if len(c.Args) > 0 {
			explanation.Commands = append(explanation.Commands, Step{c.String(), shell.Display(c.Dir)})
		}
	}
	return explanation
}

func (e Explanation) String() string {
	var text strings.Builder
	if e.Verdict == Pass {
		text.WriteString("pass: no built-in check and no rule applies\n")
	} else {
		fmt.Fprintln(&text, message.Text(fmt.Sprintf("%s (%s): %s", e.Verdict, e.Rule, e.Reason)))
	}
	dir := ""
	for _, step := range e.Commands {
		if step.Dir != dir {
			dir = step.Dir
			fmt.Fprintf(&text, "in %s it would run:\n", message.Text(dir))
		}
		fmt.Fprintln(&text, "  "+message.Text(clip(step.Command, 200)))
	}
	return text.String()
}
