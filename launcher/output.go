package launcher

import (
	"io"

	"agentbox/launcher/record"
)

// outputTap passes a command's output on, keeps it, and counts it as a sign of life.
type outputTap struct {
	run    *run
	stream int
	kept   *record.Output
	caller io.Writer
}

func (t outputTap) Write(data []byte) (int, error) {
	t.run.limits.printed.Store(true)
	if t.kept != nil {
		t.kept.Add(t.stream, data)
	}
	return t.caller.Write(data)
}

// tapOutput returns the console's filter. Only an unattended run's output is
// kept: otherwise somebody has seen it, or it is data on its way through a pipe.
func (r *run) tapOutput() func(int, io.Writer) io.Writer {
	var kept *record.Output
	if r.plan.Unattended {
		kept = record.NewOutput(r.record, r.plan.Limits.Log)
		r.stops = append(r.stops, func() { r.limits.note(limitLog, kept.Close()) })
	}
	return func(stream int, caller io.Writer) io.Writer {
		if r.detached != "" {
			caller = io.Discard
		}
		return outputTap{r, stream, kept, caller}
	}
}
