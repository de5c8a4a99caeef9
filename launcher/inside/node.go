package inside

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"agentbox/launcher/fspath"
	"agentbox/launcher/plan"
)

// Node's own builds, 26 included, trust further roots only if a flag or a variable
// says so, and MCP servers are started with few variables but PATH. So a stand-in on
// PATH puts the variable back.

// withNodeStandIn adds the stand-in only in front of Node itself. With no Node it
// would pass for one, and a version manager's shim might start the stand-in again.
func withNodeStandIn(searchPath string) string {
	if !fspath.Exists(plan.NodeStandIn) {
		return searchPath
	}
	node, err := lookPath("node", "/", searchPath)
	if err != nil || filepath.Base(filepath.Dir(node)) == "shims" || !strings.HasPrefix(filepath.Base(fspath.Resolve(node)), "node") {
		return searchPath
	}
	return filepath.Dir(plan.NodeStandIn) + ":" + searchPath
}

// Node is the stand-in, started as script. It becomes the next node on PATH, and returns only if it cannot.
func Node(script string, args []string) error {
	if _, set := os.LookupEnv(plan.NodeTrustVariable); !set {
		_ = os.Setenv(plan.NodeTrustVariable, plan.NodeBundle)
	}
	self, _ := os.Stat(script)
	parts := strings.Split(os.Getenv("PATH"), filepath.Dir(plan.NodeStandIn)+":")
	for _, folder := range filepath.SplitList(parts[len(parts)-1] + ":" + plan.DefaultPath) {
		node, err := lookPath("node", ".", folder)
		if found, _ := os.Stat(node); err == nil && !os.SameFile(found, self) { // `ln -s $(which node)` leads back here
			return os.NewSyscallError(node, syscall.Exec(node, append([]string{"node"}, args...), os.Environ()))
		}
	}
	return errors.New("there is no node on PATH")
}
