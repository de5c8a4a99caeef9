package engine

import (
	"errors"
	"fmt"
)

// The limits that engines enforce, by their keys in a profile.
const (
	LimitMemory = "memory"
	LimitPids   = "pids"
	LimitCPUs   = "cpus"
	LimitTmp    = "tmp"
)

// CannotLimit is why Start refused a Plan with a limit that cannot be enforced here.
type CannotLimit struct {
	Limit string
	Cause error
}

func (e *CannotLimit) Error() string {
	return fmt.Sprintf("limits.%s cannot be enforced here: %v", e.Limit, e.Cause)
}

// ErrOutOfMemory is among Close's errors if the memory limit killed a process.
var ErrOutOfMemory = errors.New("the box ran out of memory")
