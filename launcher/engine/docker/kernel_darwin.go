package docker

import (
	"slices"
	"syscall"

	"agentbox/launcher/fspath"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/plan"
)

// On macOS the containers' kernel is a virtual machine's, whose file sharing maps owners.

func identifyThroughNoLink(path string) (link.FileInfo, error) {
	if fspath.Resolve(path) != path {
		return link.FileInfo{}, syscall.ELOOP
	}
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return link.Identify(&stat), err
}

func stage(mounts []plan.Mount, _ plan.User, _ string) ([]plan.Mount, error) {
	return slices.Clone(mounts), nil
}

func unstage(string) {}
