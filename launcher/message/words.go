package message

import (
	"fmt"
	"strings"
)

// Count reads like "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Few names the first shown items, and counts the rest.
func Few[Item any](items []Item, shown int) string {
	names := make([]string, min(len(items), shown))
	for i := range names {
		names[i] = fmt.Sprint(items[i])
	}
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-shown)
	}
	return strings.Join(names, ", ")
}

// Head keeps the start of what another program writes, for quoting in an error.
type Head struct {
	Limit int
	text  []byte
}

func (h *Head) Write(more []byte) (int, error) {
	h.text = append(h.text, more[:min(len(more), h.Limit-len(h.text))]...)
	return len(more), nil
}

func (h *Head) String() string { return string(h.text) }
