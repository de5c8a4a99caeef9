package filesync

import "strings"

// scope is the paths that a pass looks at, as a tree of names.
type scope struct {
	children map[string]*scope
	// scanHost and scanReplica list everything from here down on that side.
	scanHost, scanReplica bool
	// force asks the policy about the path again, though it has not changed.
	force bool
}

// add returns the scope of path, and makes it part of s.
func (s *scope) add(path string) *scope {
	for name := range strings.SplitSeq(path, "/") {
		if name == "." {
			continue
		}
		if s.children == nil {
			s.children = map[string]*scope{}
		}
		if s.children[name] == nil {
			s.children[name] = &scope{}
		}
		s = s.children[name]
	}
	return s
}

func (s *scope) isEmpty() bool { return len(s.children) == 0 && !s.scanHost && !s.scanReplica }

// below is the scope of an entry, with what it inherits.
func (s *scope) below(name string) (inner scope) {
	if child := s.children[name]; child != nil {
		inner = *child
	}
	inner.scanHost, inner.scanReplica = inner.scanHost || s.scanHost, inner.scanReplica || s.scanReplica
	return inner
}
