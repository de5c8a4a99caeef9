// Package version says which build of agentbox this is.
package version

import "runtime/debug"

// stamped is set by the linker in a packaged build.
var stamped string

// Current is the package's version, or else the one that Go took from the clone.
func Current() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
