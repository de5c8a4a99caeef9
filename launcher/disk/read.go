package disk

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// ReadAll reads to the end, and refuses more than limit bytes without reading on.
func ReadAll(from io.Reader, limit int64) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(from, limit+1))
	if int64(len(content)) > limit {
		return nil, TooLarge(limit)
	}
	return content, err
}

// TooLarge is ReadAll's error for input past that limit.
type TooLarge int64

func (limit TooLarge) Error() string {
	if limit < 1<<20 {
		return fmt.Sprintf("it is larger than %d KiB", limit>>10)
	}
	return fmt.Sprintf("it is larger than %d MiB", limit>>20)
}

// ReadJSON reads a file that has no version of agentbox's in it.
func ReadJSON[Content any](path string) (content Content, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return content, err
	}
	if err := json.Unmarshal(text, &content); err != nil {
		return content, fmt.Errorf("%s: %w", path, err)
	}
	return content, nil
}
