package safefs

import (
	"strings"

	"golang.org/x/sys/unix"
)

// CopyAttributes gives the file newName in the directory to the owner, the group
// and the extended attributes of the file name, as far as the caller may set them.
// It leaves out file capabilities, which must never pass to other content.
func (r *Root) CopyAttributes(name string, to *Root, newName string) {
	source, _, err := r.OpenFile(name)
	if err != nil {
		return
	}
	defer source.Close()
	target, stat, err := to.OpenFile(newName)
	if err != nil {
		return
	}
	defer target.Close()
	from, onto := int(source.Fd()), int(target.Fd())
	var owned unix.Stat_t
	if unix.Fstat(from, &owned) == nil && unix.Fchown(onto, int(owned.Uid), int(owned.Gid)) != nil {
		_ = unix.Fchown(onto, -1, int(owned.Gid))
	}
	if size, _ := unix.Flistxattr(from, nil); size > 0 {
		buffer := make([]byte, 64<<10) // Linux's limit for a list and for a value
		size, _ = unix.Flistxattr(from, buffer)
		for attribute := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
			if size, err := unix.Fgetxattr(from, attribute, buffer); err == nil && attribute != "security.capability" {
				_ = unix.Fsetxattr(onto, attribute, buffer[:size], 0)
			}
		}
	}
	_ = unix.Fchmod(onto, stat.Perm()) // Setting an ACL or an owner changes the mode.
}
