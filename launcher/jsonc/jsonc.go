// Package jsonc reads JSON as people save it: with comments, trailing commas,
// a byte order mark and any line ending. Its work is bounded for any input.
package jsonc

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tailscale/hujson"
)

// maxBrackets keeps the reader of comments, which recurses without a limit, from overflowing the stack.
const maxBrackets = 10_000

// ErrTooComplex says that a text was refused unread.
var ErrTooComplex = errors.New("it is not valid JSON, or has comments among more than 10,000 lists and objects")

// Standard turns text into plain JSON.
func Standard(text []byte) ([]byte, error) {
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); json.Valid(text) {
		return text, nil
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return nil, ErrTooComplex
	}
	// The reader wants a line feed after every comment.
	standard, err := hujson.Standardize([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)) + "\n"))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	return standard, nil
}

// ErrNoObject says that the JSON is some other value.
var ErrNoObject = errors.New("it does not hold a JSON object")

// Object reads an object. Its numbers are json.Number, so they keep their spelling.
func Object(text []byte) (map[string]any, error) {
	standard, err := Standard(text)
	if err != nil {
		return nil, err
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(standard))
	decoder.UseNumber()
	if decoder.Decode(&object) != nil || object == nil {
		return nil, ErrNoObject
	}
	return object, nil
}
