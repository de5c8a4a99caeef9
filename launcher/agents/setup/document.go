package setup

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agentbox/launcher/jsonc"
)

// maxSettingsBytes is far above real use: Claude Code's state file reaches a few megabytes.
const maxSettingsBytes = 32 << 20

// Document is a settings file whose schema is the agent's own, so that keys
// which agentbox does not know pass through.
type Document = map[string]any

// Decode reads TOML or JSON, by the file's name. JSON may have comments.
func Decode(name string, data []byte) (Document, error) {
	settings := Document{}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if len(data) == 0 {
		return settings, nil
	}
	if strings.HasSuffix(name, ".toml") {
		return settings, toml.Unmarshal(data, &settings)
	}
	return jsonc.Object(data)
}

// Encode undoes Decode.
func Encode(name string, settings Document) ([]byte, error) {
	if strings.HasSuffix(name, ".toml") {
		return toml.Marshal(settings)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(settings)
	return text.Bytes(), err
}

// Table follows keys to a nested table. It is nil if there is none.
func Table(settings Document, keys ...string) Document {
	for _, key := range keys {
		settings, _ = settings[key].(Document)
	}
	return settings
}

// Text is the string at key, or "".
func Text(settings Document, key string) string {
	text, _ := settings[key].(string)
	return text
}

// List is the list at key, or nil.
func List(settings Document, key string) []any {
	list, _ := settings[key].([]any)
	return list
}

// Merge lays over onto base: tables merge, lists grow, and the rest is replaced.
func Merge(base, over Document) {
	for key, value := range over {
		if table, ok := value.(Document); ok && Table(base, key) != nil {
			Merge(Table(base, key), table)
		} else if list, ok := value.([]any); ok {
			base[key] = append(List(base, key), list...)
		} else {
			base[key] = value
		}
	}
}
