package syscalls

import "golang.org/x/sys/unix"

// HasCapability reports whether the calling thread can use that capability now.
func HasCapability(capability int) (bool, error) {
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return held[capability/32].Effective&(1<<(capability%32)) != 0, err
}
