// Package resident keeps the launcher and init small while they wait for hours.
// It gives back only memory that is free, or that the kernel can map again unchanged.
package resident

import (
	"runtime/debug"
	"time"
)

// settling is long enough for a start to be over, and spares short runs the cost.
const settling = time.Second

// ShrinkSoon gives back what only the start of a run needed.
func ShrinkSoon() {
	time.AfterFunc(settling, func() {
		debug.FreeOSMemory()
		unmapProgram()
	})
}
