package rig

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

type outcome struct {
	testing.TB
	result string
}

func (o *outcome) Skip(...any)           { o.result = "skipped" }
func (o *outcome) Fatalf(string, ...any) { o.result = "failed" }

func TestAMissingComponentFailsOnlyWhenAllAreRequired(t *testing.T) {
	for _, test := range []struct {
		requireAll string
		err        error
		want       string
	}{
		{"", errors.New("no dockerd"), "skipped"},
		{"1", errors.New("no dockerd"), "failed"},
		{"1", nil, ""},
	} {
		t.Setenv("AGENTBOX_TEST_REQUIRE_ALL", test.requireAll)
		got := &outcome{TB: t}
		if Need(got, test.err, "install it"); got.result != test.want {
			t.Errorf("%+v: got %q", test, got.result)
		}
	}
}

func TestFiguresAreJudgedByTheRatioOfMedians(t *testing.T) {
	measurements = []measurement{
		{Figure{Name: "start", Peer: "srt", Target: 0.05}, median([]float64{900, 9, 10}), 250, "ms"},
		{Figure{Name: "memory", Peer: "srt", Target: 0.25}, median([]float64{10, 30}), 50, "MB"},
	}
	var table strings.Builder
	printFigures(&table)
	want := `name ours peer ratio target result
		start 10.00 ms 250.00 ms srt 0.040 <= 0.05 met
		memory 20.00 MB 50.00 MB srt 0.400 <= 0.25 missed`
	if !slices.Equal(strings.Fields(table.String()), strings.Fields(want)) {
		t.Errorf("got:%s", &table)
	}
}

func TestContainsLinesMatchesOnlyWholeLines(t *testing.T) {
	for _, c := range []struct {
		output, lines string
		expected      bool
	}{
		{"ok", "ok", true},
		{"first\nok\nlast\n", "ok\nlast", true},
		{"first\r\nok\r\n", "ok\n", true},
		{"broken\n", "ok", false},
		{"not ok\n", "ok", false},
		{"ok then\n", "ok", false},
		{"first\nok\nlast\n", "first\nlast", false},
		{"ok\n", "", false},
		{"", "", false},
	} {
		if actual := containsLines(c.output, c.lines); actual != c.expected {
			t.Errorf("containsLines(%q, %q) = %v", c.output, c.lines, actual)
		}
	}
}
