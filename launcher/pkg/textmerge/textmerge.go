// Package textmerge is a three-way merge by lines that is either clean or fails.
package textmerge

import (
	"bytes"

	"github.com/aymanbagabas/go-udiff"
)

// IsText applies git's test: no NUL byte near the start.
func IsText(data []byte) bool { return bytes.IndexByte(data[:min(len(data), 8000)], 0) < 0 }

// Merge makes the changes from base to ours and from base to theirs. As in git,
// different changes to the same or to adjacent lines are a conflict.
func Merge(base, ours, theirs []byte) (merged []byte, clean bool) {
	if !IsText(base) || !IsText(ours) || !IsText(theirs) {
		return nil, false
	}
	a, b := udiff.Lines(string(base), string(ours)), udiff.Lines(string(base), string(theirs))
	var edits []udiff.Edit
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] == b[0]:
			edits, a, b = append(edits, a[0]), a[1:], b[1:]
		case a[0].End < b[0].Start:
			edits, a = append(edits, a[0]), a[1:]
		case b[0].End < a[0].Start:
			edits, b = append(edits, b[0]), b[1:]
		default:
			return nil, false
		}
	}
	merged, err := udiff.ApplyBytes(base, append(append(edits, a...), b...))
	return merged, err == nil
}
