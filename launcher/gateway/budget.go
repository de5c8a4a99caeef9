package gateway

import (
	"fmt"
	"sync"
	"sync/atomic"
)

const (
	// maxBufferedBytes bounds the sum of all reservations of one gateway.
	maxBufferedBytes = 64 << 20
	// exemptBytes of each reservation are not counted, so small requests pass while the budget is exhausted.
	exemptBytes = 4 << 10
)

var errBudgetExhausted = fmt.Errorf("the gateway buffers over %d MiB of the box's requests", maxBufferedBytes>>20)

// bufferBudget counts the buffer memory whose size the box controls.
type bufferBudget struct{ usedBytes atomic.Int64 }

// reservation is one buffer's share of a bufferBudget. Its owner calls release.
type reservation struct {
	budget *bufferBudget

	mu           sync.Mutex
	countedBytes int64
	released     bool
}

func (b *bufferBudget) newReservation() *reservation { return &reservation{budget: b} }

// resize sets the reservation to size bytes. It changes nothing and reports false if the budget has no room.
func (r *reservation) resize(size int) bool { return r.resizeWithin(size, maxBufferedBytes) }

func (r *reservation) resizeWithin(size int, limit int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	growth := int64(max(size-exemptBytes, 0)) - r.countedBytes
	if growth == 0 || r.released {
		return true
	}
	if r.budget.usedBytes.Add(growth) > limit && growth > 0 {
		r.budget.usedBytes.Add(-growth)
		return false
	}
	r.countedBytes += growth
	return true
}

// allocateCopyBuffer returns preferredSize bytes, or exemptBytes once half of the
// budget is in use. The other half is for buffers that cannot be smaller.
func (r *reservation) allocateCopyBuffer(preferredSize int) []byte {
	if r.resizeWithin(preferredSize, maxBufferedBytes/2) {
		return make([]byte, preferredSize)
	}
	return make([]byte, exemptBytes)
}

// release is final: a goroutine that outlives the owner can reserve nothing more.
func (r *reservation) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.budget.usedBytes.Add(-r.countedBytes)
	r.countedBytes, r.released = 0, true
}
