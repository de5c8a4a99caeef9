package profiles

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// Setting is one value, or one entry of a list or map, and where it came from.
type Setting struct {
	Key string `json:"key"`
	// Value is one line of text. It never holds a value given with --env.
	Value  string `json:"value"`
	Origin Origin `json:"origin"`

	key *key
	// value is invalid in a setting that empties the list which it inherits.
	value reflect.Value
	// entry tells the entries of a list or map apart: a later one replaces its equal.
	entry string
	// links are the symbolic links on the way to the paths in value.
	links []string
}

func newSetting(k *key, v reflect.Value, origin Origin) *Setting {
	s := &Setting{Key: k.path, Value: describe(v, k.format()), Origin: origin, key: k, value: v}
	switch {
	case k.format() == "variable":
		name, _, hasValue := strings.Cut(v.String(), "=")
		if s.entry = name; hasValue && origin.Layer == LayerFlag {
			s.Value = name + "=(from the caller)"
		}
	case k.Type.Kind() == reflect.Slice:
		s.entry = s.Value
	}
	return s
}

// describe gives different values different texts, since trust is kept as text.
func describe(v reflect.Value, format string) string {
	switch value := v.Interface().(type) {
	case Route:
		return oneLine(value.String())
	case HostPattern, time.Duration:
		return fmt.Sprint(value)
	}
	switch {
	case v.Kind() == reflect.String:
		return oneLine(v.String())
	case format == "size":
		short := units.BytesSize(float64(v.Int()))
		if size, _ := units.RAMInBytes(short); size == v.Int() {
			return short
		}
		return fmt.Sprint(v)
	case v.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat():
		return fmt.Sprint(v)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v.Interface()); err != nil {
		panic(err) // Every type in Profile has a JSON form.
	}
	return oneLine(strings.Trim(text.String(), "\"\n"))
}

// slot names what a setting sets.
type slot struct{ key, entry string }

func (s *Setting) slot() slot { return slot{s.Key, s.entry} }

// merge keeps the settings that no later one replaces.
func merge(layers []*layer) []*Setting {
	count := 0
	for _, l := range layers {
		count += len(l.settings)
	}
	merged := make([]*Setting, 0, count)
	taken, emptied := make(map[slot]bool, count), map[string]bool{}
	for _, l := range slices.Backward(layers) {
		for _, s := range slices.Backward(l.settings) {
			if !s.value.IsValid() {
				emptied[s.Key] = true
			} else if !taken[s.slot()] && !emptied[s.Key] {
				taken[s.slot()] = true
				merged = append(merged, s)
			}
		}
	}
	slices.Reverse(merged)
	return merged
}

func profileOf(settings []*Setting) Profile {
	var profile Profile
	root := reflect.ValueOf(&profile).Elem()
	for _, s := range settings {
		switch target := root.FieldByIndex(s.key.index); target.Kind() {
		case reflect.Slice:
			target.Set(reflect.Append(target, s.value))
		case reflect.Map:
			if target.IsNil() {
				target.Set(reflect.MakeMap(target.Type()))
			}
			target.SetMapIndex(reflect.ValueOf(s.entry).Convert(target.Type().Key()), s.value)
		default:
			target.Set(s.value)
		}
	}
	return profile
}

// nested lists each T in v, at any depth, so that a key which holds routes or
// credentials cannot be left out of their checks.
func nested[T any](v reflect.Value) []T {
	if v.Type() == reflect.TypeFor[T]() {
		return []T{v.Interface().(T)}
	}
	var found []T
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return nested[T](v.Elem())
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Map:
		for _, item := range v.Seq2() {
			found = append(found, nested[T](item)...)
		}
	case v.Kind() == reflect.Struct:
		for _, part := range v.Fields() {
			if part.CanInterface() {
				found = append(found, nested[T](part)...)
			}
		}
	}
	return found
}

// String gives the host, then the methods and paths that it is limited to.
func (r Route) String() string {
	return strings.Join(slices.Concat([]string{r.Host.String()}, r.Methods, r.Paths), " ")
}
