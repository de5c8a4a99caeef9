package report

import (
	"cmp"
	"context"
	"slices"
	"time"

	"agentbox/launcher/gateway"
	"agentbox/launcher/guard"
	"agentbox/launcher/record"
)

// A moment is one row of the timeline. It stands for count events of one kind.
type moment struct {
	row
	time  time.Time
	count int
}

// burst is how long a moment takes in the events that repeat it.
const burst = time.Minute

// timeline bounds ordinary moments and troubling ones apart, so that neither crowds the other out.
type timeline struct {
	moments []*moment
	latest  map[row]*moment
	byTone  map[tone]int
	dropped int
}

func (t *timeline) add(at time.Time, what row) {
	if last := t.latest[what]; last != nil && at.Sub(last.time) < burst {
		last.count++
	} else if t.byTone[what.tone]++; t.byTone[what.tone] > maxListed {
		t.dropped++
	} else {
		t.latest[what] = &moment{what, at, 1}
		t.moments = append(t.moments, t.latest[what])
	}
}

// timeline has only the start and the end for a nil run.
func (r *Report) timeline(run *record.Run) (*timeline, error) {
	t := &timeline{latest: map[row]*moment{}, byTone: map[tone]int{}}
	t.add(r.Started, row{plain, "start", "", "the run began"})
	var err error
	if run != nil {
		err = cmp.Or(
			record.NewLog[gateway.Event](run, gateway.LogName).Read(context.Background(), nil, t.addNetwork),
			record.NewLog[guard.Event](run, guard.LogName).Read(context.Background(), nil, func(event guard.Event) { t.add(event.Time, guardRow(event)) }),
		)
	}
	slices.SortStableFunc(t.moments, func(a, b *moment) int { return a.time.Compare(b.time) })
	if headline, mood := r.headline(); !r.Ended.IsZero() {
		t.moments = append(t.moments, &moment{row{mood, "end", "", headline}, r.Ended, 1})
	}
	return t, err
}

// addNetwork leaves paths out, as they may hold tokens.
func (t *timeline) addNetwork(event gateway.Event) {
	for _, update := range event.Push {
		if subject := "push of " + update.Ref + " to " + event.Host; update.Refusal == "" {
			t.add(event.Time, row{good, "push", subject, ""})
		} else {
			t.add(event.Time, row{warn, "blocked", subject, update.Refusal})
		}
	}
	switch {
	case event.Push != nil:
	case event.Verdict == gateway.Allowed:
		t.add(event.Time, row{good, "reached", event.Host, ""})
	case event.Verdict == gateway.Blocked && event.Port == 0:
		t.add(event.Time, row{warn, "lookup", event.Host, event.Reason})
	default:
		t.add(event.Time, row{warn, ownWord(event.Verdict), event.Host, event.Reason})
	}
}
