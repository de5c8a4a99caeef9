package resident

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// unmapProgram lets go of the binary's code and constants, of which a start
// touches far more than a running box does. They stay in the page cache, shared
// by all runs, and a page that is used again is mapped again.
func unmapProgram() {
	const maps = "/proc/self/maps"
	// Other read-only mappings may hold relocations, which would be lost.
	code, constants := reflect.ValueOf(unmapProgram).Pointer(), uintptr(unsafe.Pointer(unsafe.StringData(maps)))
	text, _ := os.ReadFile(maps)
	for line := range strings.Lines(string(text)) {
		var start, end, offset, inode uintptr
		var access, device string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &access, &offset, &device, &inode); err != nil || inode == 0 || strings.Contains(access, "w") {
			continue
		}
		if start <= code && code < end || start <= constants && constants < end {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
