package message

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf16"
)

// JSON encodes value without loss, with escapes for whatever a terminal or a CI
// runner would act on. With an empty indent it makes one line.
func JSON[Value any](value Value, indent string) ([]byte, error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	safe := make([]byte, 0, plain.Len())
	for _, r := range plain.String() {
		if r == '\n' || strconv.IsPrint(r) {
			safe = append(safe, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return bytes.ReplaceAll(safe, []byte("##["), []byte(`##\u005b`)), nil
}
