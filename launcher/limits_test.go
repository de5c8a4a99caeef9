package launcher

import (
	"strings"
	"testing"
	"time"

	"agentbox/launcher/report"
)

func TestAClockThatIsOffIsReportedAndASlowAnswerIsNot(t *testing.T) {
	asked := time.Now()
	answered := asked.Add(time.Hour) // the box was paused
	for off, want := range map[time.Duration]string{
		30 * time.Minute: "", -5 * time.Second: "", -3 * time.Hour: "3h0m0s behind", 2 * time.Hour: "1h0m0s ahead",
	} {
		var r run
		r.limits.noteClock(asked.Add(off), asked, answered)
		r.limits.noteClock(asked, asked, answered) // it has been set since
		text := report.Refused(r.result(nil)).Text()
		if !strings.Contains(text, want) || strings.Contains(text, "clock") != (want != "") {
			t.Errorf("off by %s:\n%s", off, text)
		}
	}
}
