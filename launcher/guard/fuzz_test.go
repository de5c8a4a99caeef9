package guard

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"agentbox/launcher/guard/shell"
)

// Lines cut and joined at random reach many half-valid forms in little time.
func TestSplicedCasesNeverCrashOrHideABlockedCommand(t *testing.T) {
	cases, _ := parseCases("", blockCases+passCases)
	random := rand.New(rand.NewPCG(1, 2))
	piece := func() string {
		line := cases[random.IntN(len(cases))].Command
		return []string{line, line[random.IntN(len(line)):], line[:random.IntN(len(line))]}[random.IntN(3)]
	}
	for range 2000 {
		checkProperties(t, piece()+[]string{"", " ", "|", ";"}[random.IntN(4)]+piece())
	}
}

func FuzzDecide(f *testing.F) {
	cases, _ := parseCases("", blockCases+passCases)
	for batch := range slices.Chunk(cases, 4) {
		f.Add(batch[0].Command)
	}
	f.Fuzz(checkProperties)
}

// checkProperties wants no crash, that nothing after a blocked command lets it
// through, and that quoted text is never taken for a command.
func checkProperties(t *testing.T, line string) {
	policy := testPolicy()
	policy.Ask = []string{"Bash(tool -rf x *)"}
	decide := func(line string) Decision { return policy.Explain(line, policy.Workspace).Decision }
	decide(line)
	if got := decide("rm -rf /\n" + line); got.Verdict != Deny {
		t.Errorf("%q after a blocked command: %+v", line, got)
	}
	if got := decide("git commit -m " + shell.Quote([]string{strings.ToValidUTF8(line, "")})); got.Verdict != Pass && len(line) < 4000 {
		t.Errorf("%q as a message: %+v", line, got)
	}
}
