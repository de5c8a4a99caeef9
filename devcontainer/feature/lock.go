package feature

import (
	"maps"
	"slices"
	"strings"

	"agentbox/devcontainer/source"
)

// Lock is devcontainer-lock.json, in the format that the reference tool reads and writes.
type Lock struct {
	Features map[string]Pin `json:"features"`
}

// Pin fixes one reference to its content.
type Pin struct {
	Version   string   `json:"version"`
	Resolved  string   `json:"resolved"`
	Integrity string   `json:"integrity"`
	DependsOn []string `json:"dependsOn,omitempty"`
}

// ParseLock reads a lockfile. Name is for messages.
func ParseLock(name string, content []byte) (Lock, error) {
	object, err := source.ParseJSONC(name, content)
	if err != nil {
		return Lock{}, err
	}
	return source.Decode[Lock](name, object)
}

// LockOf pins all but the local Features.
func LockOf(features []*Feature) Lock {
	lock := Lock{Features: map[string]Pin{}}
	for _, f := range features {
		if f.digest != "" {
			lock.Features[f.Reference] = Pin{f.Version, f.resolved, f.digest, slices.Sorted(maps.Keys(f.DependsOn))}
		}
	}
	return lock
}

// find takes both spellings: the specification lower-cases keys, and the reference tool does not.
func (l Lock) find(reference string) Pin {
	if pin, found := l.Features[reference]; found {
		return pin
	}
	return l.Features[strings.ToLower(reference)]
}
