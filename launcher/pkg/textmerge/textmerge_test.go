package textmerge

import "testing"

func TestMerge(t *testing.T) {
	const base = "1\n2\n3\n4\n5"
	for name, c := range map[string]struct{ ours, theirs, expected string }{
		"distant lines":       {"a\n2\n3\n4\n5", "1\n2\n3\n4\nb", "a\n2\n3\n4\nb"},
		"the same change":     {"a\n2\n3\n4\n5", "a\n2\n3\n4\nb", "a\n2\n3\n4\nb"},
		"insertion, deletion": {"0\r\n1\n2\n3\n4\n5", "1\n2\n4\n5", "0\r\n1\n2\n4\n5"},
		"invalid UTF-8":       {"\xff\n2\n3\n4\n5", "1\n2\n3\n4\n\xfe", "\xff\n2\n3\n4\n\xfe"},
		"the same line":       {"a\n2\n3\n4\n5", "b\n2\n3\n4\n5", ""},
		"adjacent lines":      {"a\n2\n3\n4\n5", "1\nb\n3\n4\n5", ""},
		"two insertions":      {"1\na\n2\n3\n4\n5", "1\nb\n2\n3\n4\n5", ""},
		"binary":              {"\x00\n2\n3\n4\n5", "1\n2\n3\n4\nb", ""},
	} {
		merged, clean := Merge([]byte(base), []byte(c.ours), []byte(c.theirs))
		if string(merged) != c.expected || clean != (c.expected != "") {
			t.Errorf("%s: got %q (clean: %t), expected %q", name, merged, clean, c.expected)
		}
	}
}
