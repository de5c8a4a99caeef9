package feature

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/message"
)

// order is the specification's sort by rounds. Each round takes, of the Features
// that wait for nothing, those with the highest priority.
func (r Request) order(waiting []*Feature) ([]*Feature, error) {
	var ordered []*Feature
	for len(waiting) > 0 {
		round := slices.DeleteFunc(slices.Clone(waiting), func(f *Feature) bool { return r.waitsFor(f, waiting) != nil })
		if len(round) == 0 {
			return nil, message.WithFix(fmt.Errorf("Features wait for each other: %s", r.cycle(waiting)), "take one of them out, or correct its dependsOn or installsAfter")
		}
		top := r.priority(slices.MaxFunc(round, func(a, b *Feature) int { return r.priority(a) - r.priority(b) }))
		round = slices.DeleteFunc(round, func(f *Feature) bool { return r.priority(f) < top })
		slices.SortFunc(round, compare)
		ordered = append(ordered, round...)
		waiting = slices.DeleteFunc(waiting, func(f *Feature) bool { return slices.Contains(round, f) })
	}
	return ordered, nil
}

// waitsFor returns one of waiting that must be installed before f, or nil.
func (r Request) waitsFor(f *Feature, waiting []*Feature) *Feature {
	for _, other := range waiting {
		after := slices.ContainsFunc(f.InstallsAfter, func(reference string) bool { return other.answersTo(r.nameOf(reference)) })
		if slices.Contains(f.needs, other) || after && other.name != f.name {
			return other
		}
	}
	return nil
}

func (r Request) priority(f *Feature) int {
	at := slices.IndexFunc(r.Order, func(reference string) bool { return f.answersTo(r.nameOf(reference)) })
	if at < 0 {
		return 0
	}
	return len(r.Order) - at
}

// compare puts local Features first, as their ids start with a dot.
func compare(a, b *Feature) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.tag, b.tag), len(a.Options)-len(b.Options),
		cmp.Compare(fmt.Sprint(a.Options), fmt.Sprint(b.Options)), cmp.Compare(a.digest, b.digest))
}

// cycle follows the waits, when every Feature has one, until they come round.
func (r Request) cycle(waiting []*Feature) string {
	var path []*Feature
	f := waiting[0]
	for ; !slices.Contains(path, f); f = r.waitsFor(f, waiting) {
		path = append(path, f)
	}
	var names []string
	for _, step := range append(path[slices.Index(path, f):], f) {
		names = append(names, step.Reference)
	}
	return strings.Join(names, " -> ")
}
