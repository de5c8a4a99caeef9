//go:build !race

package syscalls

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// clone starts a child that shares this process's memory, on a stack of its own.
// A copy would make every page that either side then writes fault, on all processors.
// The race detector would instrument the call from assembly, so its builds make the copy.
func clone(flags uintptr, j *job) (int, syscall.Errno) {
	if !maySwitchUserInSharedMemory() {
		return cloneApart(flags, j)
	}
	const argumentRoom = 64
	j.stack = make([]byte, 4096) // the linker holds a chain of nosplit calls to a quarter of that
	result := cloneOnto(flags|unix.CLONE_VM, &j.stack[len(j.stack)-argumentRoom], j)
	if result < 0 {
		return 0, syscall.Errno(-result)
	}
	return result, 0
}

// maySwitchUserInSharedMemory is false for a root that lacks CAP_SYS_PTRACE, as in most containers.
// A child that leaves root marks its memory as not dumpable, which shuts such a parent out of the
// /proc folders of all the children that share it.
func maySwitchUserInSharedMemory() bool {
	if unix.Geteuid() != 0 {
		return true
	}
	held, err := HasCapability(unix.CAP_SYS_PTRACE)
	return err == nil && held
}

func cloneOnto(flags uintptr, stack *byte, j *job) (result int)
