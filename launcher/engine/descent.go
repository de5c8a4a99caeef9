package engine

import (
	"slices"
	"strconv"

	"agentbox/launcher/plan"
)

// DescendCommand is the first argument that makes the agentbox binary descend.
//
// Rootless daemons and runc can map the caller only to a container's root. Such
// a container starts as that root, with DescentCapability alone, and descends:
// init starts in namespaces one level down, where the same caller is the box's
// user, and from where the process that made them cannot be seen.
const DescendCommand = "__descend"

// DescentCapability is what the kernel asks of whoever maps a namespace's root into another.
const DescentCapability = "CAP_SETFCAP"

// Descent is the command line that leads to initArgv. Init gets descriptor stdin as its standard input.
func Descent(p *plan.Plan, stdin int, initArgv []string) []string {
	return slices.Concat(p.Init, []string{DescendCommand, strconv.Itoa(p.User.UID), strconv.Itoa(p.User.GID), strconv.Itoa(stdin)}, initArgv)
}
