package guard

import (
	"slices"
	"strings"

	"agentbox/launcher/guard/shell"
)

// isDisk tells a block device by its name. An image file is not one.
func isDisk(path string) bool {
	const names = "sd*|hd*|vd*|xvd*|nvme*|mmcblk*|disk*|rdisk*|md*|dm-*|loop*|nbd*|rbd*|zd*|da*|ada*|pmem*|mtd*|mem|root|*/*|" + shell.Unknown + "*"
	name, isDevice := strings.CutPrefix(path, "/dev/")
	return isDevice && matchesAny(names, name) && !matchesAny("fd/*|pts/*|pty/*|shm/*|tcp/*|udp/*|serial/*|mqueue/*|snd/*|usb/*", name)
}

func writesDevice(c shell.Command) *finding {
	for _, file := range filesWritten(c) {
		switch {
		case isDisk(file) && !shell.OneOf(c.Name(), "ln touch"):
			return &finding{diskWipe, "overwrites " + shell.Display(file)}
		case strings.HasPrefix(file, "/etc/sudoers") || shell.OneOf(file, "/etc/passwd /etc/shadow"):
			return &finding{privilege, "changes who has which rights"}
		}
	}
	return nil
}

func wipesDisk(c shell.Command) *finding {
	flags := flagsOf(c, "")
	hasWord := func(words string) bool {
		return slices.ContainsFunc(strings.Fields(strings.Join(flags.Operands, " ")), func(word string) bool { return shell.OneOf(word, words) })
	}
	var wipes bool
	switch name := c.Name(); {
	case strings.HasPrefix(name, "mkfs") || strings.HasPrefix(name, "newfs") ||
		shell.OneOf(name, "mke2fs mkswap mkdosfs mkntfs blkdiscard pvcreate pvremove nwipe wipe scrub cfdisk"):
		wipes = true
	case name == "wipefs":
		wipes = flags.Has("-a --all -o --offset") && !flags.Has("-n --no-act")
	case shell.OneOf(name, "fdisk sfdisk gdisk"):
		wipes = !flags.Has("-l --list -d --dump -J --json -s -V")
	case name == "sgdisk":
		wipes = flags.Has("-Z -z --zap --zap-all -o --clear -d --delete")
	case name == "parted":
		wipes = hasWord("mklabel mktable rm")
	case name == "cryptsetup":
		wipes = hasWord("luksFormat erase luksErase luksKillSlot")
	case name == "nvme":
		wipes = hasWord("format sanitize delete-ns write-zeroes")
	case name == "hdparm":
		wipes = flags.Has("--security-erase --security-erase-enhanced --trim-sector-ranges")
	case name == "mdadm":
		wipes = flags.Has("--zero-superblock -C --create")
	case name == "badblocks":
		wipes = flags.Has("-w")
	}
	if wipes && slices.ContainsFunc(pathsOf(c, flags.Operands), isDisk) {
		return &finding{diskWipe, "erases a disk"}
	}
	return nil
}
