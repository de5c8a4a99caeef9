package profiles

import (
	"encoding"
	"reflect"
	"strings"
)

// field is one config key. These struct tags are all that decoding, merging,
// trust, managed policy, `profile show` and the JSON Schema know about it:
//
//	json      the key
//	as        a format from formats.go that checks and normalises the text
//	enum      the values that are allowed, with commas between
//	tightens  which change needs no trust; without it, every change does
//	config    "-" for no key; in an entry of a list or map, "required" or "nonempty"
//
// Between layers, a struct merges key by key, a list grows, a map merges entry
// by entry, and anything else is replaced.
type field struct {
	reflect.StructField
	name string
}

// The values of the tightens tag.
const (
	tightensMore  = "more"
	tightensFewer = "fewer"
	tightensTrue  = "true"
	tightensFalse = "false"
	// tightensLower is for a number whose zero means no limit.
	tightensLower = "lower"
)

func (f field) format() string   { return f.Tag.Get("as") }
func (f field) tightens() string { return f.Tag.Get("tightens") }

func (f field) choices() []string {
	return strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' })
}

func fieldsOf(t reflect.Type) []field {
	fields := make([]field, 0, t.NumField())
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" && f.Tag.Get("config") != "-" {
			fields = append(fields, field{StructField: f, name: name})
		}
	}
	return fields
}

// hasKeys reports whether a value of type t is written as keys and values.
func hasKeys(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// key is a field with its place in Profile.
type key struct {
	field
	// path is the dotted name, such as network.allow.
	path  string
	index []int
}

func (k *key) child(f field) *key {
	return &key{field: f, path: joinKey(k.path, f.name), index: append(k.index[:len(k.index):len(k.index)], f.Index...)}
}

func joinKey(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

func rootKey() *key {
	return &key{Type: reflect.TypeFor[Profile]()}
}

// leaves lists every key below k that holds a value, in the order of Profile.
func (k *key) leaves() []*key {
	if !hasKeys(k.Type) {
		return []*key{k}
	}
	var keys []*key
	for _, f := range fieldsOf(k.Type) {
		keys = append(keys, k.child(f).leaves()...)
	}
	return keys
}

// keyAt finds a key that the code itself names.
func keyAt(path string) *key {
	k := rootKey()
	for name := range strings.SplitSeq(path, ".") {
		f, ok := findField(fieldsOf(k.Type), name)
		if !ok {
			panic("profiles: no key " + path)
		}
		k = k.child(f)
	}
	return k
}

func findField(fields []field, name string) (field, bool) {
	for _, f := range fields {
		if f.name == name {
			return f, true
		}
	}
	return field{}, false
}
