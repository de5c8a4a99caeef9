package profiles

import (
	"reflect"
	"slices"

	"agentbox/launcher/fspath"
)

// Widening is one way in which a project's files ask for more than the caller's
// own settings give.
type Widening struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Dropped means that the value was in force and no longer is.
	Dropped bool `json:"dropped,omitempty"`
}

func (w Widening) String() string {
	if w.Dropped {
		return w.Key + ": drops " + w.Value
	}
	return w.Key + ": " + w.Value
}

// widenings compares results, so it does not matter how a layer got there. The
// project's own files lie within top.
func widenings(before, after []*Setting, top string) []Widening {
	was, is := bySlot(before), bySlot(after)
	var found []Widening
	for _, s := range after {
		if widens(s.key, was.value(s.slot()), s.value, top) && !isCovered(s, before) {
			found = append(found, Widening{Key: s.Key, Value: s.Value})
		}
	}
	writableRoots := append(listWritableRoots(after), top)
	for _, s := range before {
		// Within a writable root, an entry of readableRoots is a restriction.
		isReadOnlyPath := s.Key == "readableRoots" && fspath.WithinAny(s.value.String(), writableRoots)
		if _, kept := is[s.slot()]; !kept && (isReadOnlyPath || widens(s.key, s.value, reflect.Value{}, top)) {
			found = append(found, Widening{Key: s.Key, Value: s.Value, Dropped: true})
		}
	}
	if off := is.value(slot{key: "network.off"}); off.IsValid() && off.Bool() {
		return slices.DeleteFunc(found, func(w Widening) bool {
			return w.Key == "network.allow" || w.Key == "network.model" || w.Key == "network.remotes"
		})
	}
	return found
}

type slots map[slot]*Setting

// value is invalid for a slot that is not set.
func (s slots) value(at slot) reflect.Value {
	if setting := s[at]; setting != nil {
		return setting.value
	}
	return reflect.Value{}
}

func bySlot(settings []*Setting) slots {
	index := make(slots, len(settings))
	for _, s := range settings {
		index[s.slot()] = s
	}
	return index
}

// widens judges the change of one slot. An invalid value is one that is not set.
func widens(k *key, before, after reflect.Value, top string) bool {
	if kind := k.Type.Kind(); kind != reflect.Slice && kind != reflect.Map {
		before, after = orZero(before, k.Type), orZero(after, k.Type)
	}
	if before.IsValid() && after.IsValid() && reflect.DeepEqual(before.Interface(), after.Interface()) {
		return false
	}
	switch k.tightens() {
	case tightensMore:
		// Outside the project, a private folder could cover a part of the box itself.
		return !after.IsValid() || k.format() == "private" && !fspath.Within(after.String(), top)
	case tightensFewer:
		return after.IsValid()
	case tightensTrue:
		return !after.Bool()
	case tightensFalse:
		return after.Bool()
	case tightensLower:
		number := reflect.TypeFor[float64]()
		return !before.IsZero() && (after.IsZero() || after.Convert(number).Float() > before.Convert(number).Float())
	}
	return true
}

func orZero(v reflect.Value, t reflect.Type) reflect.Value {
	if v.IsValid() {
		return v
	}
	return reflect.Zero(t)
}

// isCovered reports whether s is a route that allows nothing new.
func isCovered(s *Setting, before []*Setting) bool {
	route, ok := s.value.Interface().(Route)
	return ok && slices.ContainsFunc(before, func(old *Setting) bool {
		return old.Key == s.Key && old.value.Interface().(Route).covers(route)
	})
}

func (r Route) covers(other Route) bool {
	return r.Host.covers(other.Host) && limitCovers(r.Methods, other.Methods) && limitCovers(r.Paths, other.Paths)
}

// limitCovers compares lists in which empty means anything.
func limitCovers(outer, inner []string) bool {
	return len(outer) == 0 || len(inner) > 0 && !slices.ContainsFunc(inner, func(item string) bool { return !slices.Contains(outer, item) })
}
