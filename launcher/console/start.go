package console

import (
	"errors"
	"strings"

	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
)

// Start starts a command in a box. For one that cannot be run, status is what a shell would give.
func Start(init *link.Client, command link.Command) (process *link.Process, status int, err error) {
	process, err = init.Start(command)
	refusal, ok := errors.AsType[*link.Refusal](err)
	if !ok || refusal.Status == 0 {
		return process, 0, err
	}
	fix := "check the name and that it is executable; if it lies outside the project, put its folder on PATH or use another --image"
	if len(command.Argv) > 0 && strings.ContainsAny(string(command.Argv[0]), " =") && !strings.ContainsAny(string(command.Argv[0][:1]), "./") {
		fix = "no shell reads the command: use `sh -c 'LINE'` for a shell line, --env for a variable, or -p for an agent's task"
	}
	return nil, refusal.Status, message.WithFix(err, "%s", fix)
}
