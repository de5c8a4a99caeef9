package report

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"agentbox/launcher/record"
)

// The schema does not cover key order, escapes, or whether an empty value is omitted, null or [].
func TestJSONEncodingIsUnchanged(t *testing.T) {
	instant := time.Date(2027, 1, 2, 3, 4, 5, 600_000_000, time.FixedZone("", 3600))
	full := filled("text")
	full.SchemaVersion, full.Started, full.Ended = SchemaVersion, instant, instant.UTC()
	full.Command = []string{"<a href='x'>&\"\\", "\x1b\n\u2028\u202e\U000e0001", "é😀", "invalid \xff", "##[error]", ""}
	full.Files.Changes[0].Path = "invalid \xff \x1b"
	minimal := &Report{SchemaVersion: SchemaVersion, Outcome: record.Refused, Unreadable: []string{}, Policy: &Policy{}}

	for name, r := range map[string]*Report{"full.json": full, "minimal.json": minimal} {
		path := filepath.Join("testdata", name)
		actual, err := r.JSON()
		must(t, err)
		if *update {
			must(t, os.WriteFile(path, []byte(actual), 0o644))
		}
		expected, err := os.ReadFile(path)
		must(t, err)
		if actual != string(expected) {
			t.Errorf("the encoding differs from %s; if a field was added, run this test with -update:\n%s", path, actual)
		}
	}
}
