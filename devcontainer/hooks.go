package devcontainer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agentbox/devcontainer/source"
	"agentbox/launcher/message"
)

// The stages that are not run just once.
const (
	PostStart  = "postStartCommand"
	PostAttach = "postAttachCommand"
)

// stages lists the lifecycle's stages in order.
func stages() []string {
	return []string{"onCreateCommand", "updateContentCommand", "postCreateCommand", PostStart, PostAttach}
}

// Hook is what one origin runs at one stage. Its commands run side by side.
type Hook struct {
	Stage, Origin string
	Commands      []Command
}

// Once reports whether the hook belongs to the container's creation.
func (h Hook) Once() bool { return h.Stage != PostStart && h.Stage != PostAttach }

// Command is one process.
type Command struct {
	// Name is its key in the object form.
	Name string
	Argv []string
}

const shell = "/bin/sh"

func (c Command) String() string {
	if len(c.Argv) == 3 && c.Argv[0] == shell {
		return c.Argv[2]
	}
	return strings.Join(c.Argv, " ")
}

func parseHooks(origin string, values source.Object) ([]Hook, error) {
	var hooks []Hook
	for _, stage := range stages() {
		text, _ := json.Marshal(values[stage])
		commands, valid := parseCommands(text)
		if !valid {
			return nil, message.WithFix(fmt.Errorf("%s: %s is not a command", origin, stage), "write a string, a list of strings, or an object of those")
		}
		if len(commands) > 0 {
			hooks = append(hooks, Hook{stage, origin, commands})
		}
	}
	return hooks, nil
}

func parseCommands(text json.RawMessage) (commands []Command, valid bool) {
	var named map[string]json.RawMessage
	if json.Unmarshal(text, &named) != nil {
		named = map[string]json.RawMessage{"": text}
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		var line string
		var argv []string
		if json.Unmarshal(named[name], &line) != nil && json.Unmarshal(named[name], &argv) != nil {
			return nil, false
		}
		if line != "" {
			argv = []string{shell, "-c", line}
		}
		if len(argv) > 0 {
			commands = append(commands, Command{name, argv})
		}
	}
	return commands, true
}
