package syscalls

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// cloneApart starts a child with a copy of this process's memory.
//
//go:nosplit
//go:norace
//go:nocheckptr
//go:noinline
func cloneApart(flags uintptr, j *job) (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, 0, 0, 0, 0)
	if pid == 0 && errno == 0 {
		work(j)
	}
	return int(pid), errno
}
