package runs

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"agentbox/launcher/record"
	"agentbox/launcher/report"
)

// Listed is one run of `agentbox ps --json`.
type Listed struct {
	ID        string    `json:"id"`
	Started   time.Time `json:"started"`
	Workspace string    `json:"workspace"`
	Engine    string    `json:"engine"`
	Command   []string  `json:"command"`
	// Result is missing while the run goes on, and Findings until they are all counted.
	Result   *record.Result   `json:"result,omitempty"`
	Findings *report.Findings `json:"findings,omitempty"`
}

// List returns the live runs and then the newest of the ended ones, each newest first.
func List(ended int) (Listing, error) {
	store, err := openStore()
	if err != nil {
		return nil, err
	}
	runs, err := liveThenEnded(store, ended)
	if err != nil {
		return nil, err
	}
	var known map[string]line
	if len(runs) > fewRuns {
		known = readIndex(store)
	}
	listing, news := make(Listing, len(runs)), make(Listing, len(runs))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, run := range runs {
		if listing[i] = known[run.ID]; listing[i].isZero() {
			readers.Go(func() error {
				var final bool
				if listing[i], final = readLine(run); final {
					news[i] = listing[i]
				}
				return nil
			})
		}
	}
	if err = readers.Wait(); known != nil {
		addToIndex(store, slices.DeleteFunc(news, line.isZero))
	}
	return slices.DeleteFunc(listing, line.isZero), err
}

func liveThenEnded(store record.Store, ended int) ([]*record.Run, error) {
	live, err := store.Unsettled()
	if slices.Reverse(live); err != nil || ended == 0 {
		return live, err
	}
	runs := live
	all, err := store.All()
	for run := range all {
		if len(runs)-len(live) >= ended {
			break
		}
		if !slices.ContainsFunc(live, func(other *record.Run) bool { return other.ID == run.ID }) {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// readLine gives the zero line for a run that has no record. A final one will never change.
func readLine(run *record.Run) (_ line, final bool) {
	start, err := run.ReadStart()
	if err != nil {
		return line{}, false
	}
	listed := Listed{ID: run.ID, Started: start.Time, Workspace: start.Plan.Workspace, Engine: start.Plan.Engine, Command: start.Plan.Command}
	settled := run.Settled() // until then, the result may be replaced
	if result, err := run.ReadResult(); err == nil {
		listed.Result = &result
		start.HasSecrets = false // only the counts are listed
		if made := report.Make(run, start, result, nil); settled && len(made.Unreadable) == 0 {
			listed.Findings = &made.Findings
			final = len(made.Files.Held) == 0 && !made.Git.Deferred // apply changes these
		}
	}
	return listed.line(), final
}
