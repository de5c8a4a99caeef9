package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/launcher/message"
)

// Failure is a lifecycle command that did not succeed.
type Failure struct {
	Hook    devcontainer.Hook
	Command devcontainer.Command
	Status  int
	Output  []string
}

func (f *Failure) Error() string {
	text := fmt.Sprintf("%s from %s failed with status %d: %s", f.Hook.Stage, f.Hook.Origin, f.Status, message.Text(f.Command.String()))
	for _, line := range f.Output[max(0, len(f.Output)-3):] {
		text += "\n| " + message.Text(line)
	}
	return text
}

func (f *Failure) says(phrases ...string) bool {
	output := strings.ToLower(strings.Join(f.Output, "\n"))
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
}

// Explain adds to err, which holds f, why a command that works in an editor fails in a box.
// Blocked lists the hosts that the gateway has refused.
func (f *Failure) Explain(err error, blocked []string) error {
	skip := fmt.Sprintf("to run without it, put `devcontainer: {skip: [%s]}` in .agentbox.local.yaml", f.Hook.Stage)
	const atBuild = "move that step into the Dockerfile or a Feature, which run as root"
	switch {
	case f.says("sudo", "no new privileges", "are you root", "run as root", "must be root", "superuser"):
		return message.WithFix(fmt.Errorf("%w\nit needs sudo or root, and nothing in a box can become root", err), "%s; %s", atBuild, skip)
	case len(blocked) > 0:
		hosts := strings.Join(blocked[:min(len(blocked), 10)], ",")
		return message.WithFix(fmt.Errorf("%w\nit tried to reach %s, which the box may not", err, hosts), "if you agree, run again with `--allow %s`; %s", hosts, skip)
	case f.says("read-only file system", "permission denied", "erofs", "eacces"):
		return message.WithFix(fmt.Errorf("%w\nit seems to write where a box may not: in the image, or to a hidden or protected file", err),
			"%s, or give that folder a volume in `mounts`; %s", atBuild, skip)
	}
	return message.WithFix(err, "correct the command, and the next run tries it again; %s", skip)
}
