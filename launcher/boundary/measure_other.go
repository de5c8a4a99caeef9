//go:build !linux

package boundary

import (
	"errors"
	"os"
	"runtime"
)

// Measure gathers the Facts of this process. Only Linux has boundaries to measure.
func Measure() (Facts, error) { return Facts{OS: runtime.GOOS, UID: os.Geteuid()}, nil }

func measureBox() (Facts, error) { return Facts{}, errors.ErrUnsupported }
