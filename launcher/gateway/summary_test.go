package gateway

import (
	"slices"
	"testing"

	"agentbox/launcher/gateway/push"
)

func TestAFloodOfPushesHidesNoneOfTheOtherKind(t *testing.T) {
	for flood, last := range map[string]string{"": "refused", "refused": ""} {
		var s Summary
		s.Add(Event{Push: slices.Repeat([]push.Update{{Refusal: flood}}, maxListed+1)})
		s.Add(Event{Push: []push.Update{{Ref: "last", Refusal: last}}})
		if len(s.Pushes) != maxListed+1 || s.Pushes[maxListed].Ref != "last" || !slices.Equal(s.Faults, []string{listsCut}) {
			t.Errorf("%d pushes are listed, with faults %q", len(s.Pushes), s.Faults)
		}
	}
}
