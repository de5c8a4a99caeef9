//go:build linux && (!amd64 || race)

package syscalls

import "syscall"

func clone(flags uintptr, j *job) (int, syscall.Errno) { return cloneApart(flags, j) }
