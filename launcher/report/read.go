package report

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"agentbox/launcher/boundary"
	"agentbox/launcher/disk"
	"agentbox/launcher/gateway"
	"agentbox/launcher/guard"
	"agentbox/launcher/record"
	"agentbox/launcher/version"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/quarantine"
)

// maxListed bounds each list that the box can lengthen. The counts are whole.
const maxListed = 1000

// Box is what is known of a run once its box has started.
type Box struct {
	Boundary     *boundary.Verdict `json:"boundary"`
	ImageVersion string            `json:"imageVersion"`
	AgentVersion string            `json:"agentVersion"`
}

func boxFile(run *record.Run) string     { return filepath.Join(run.Dir, "box.json") }
func networkFile(run *record.Run) string { return filepath.Join(run.Dir, "network.json") }

// Save stores the Box in the run's folder.
func (b Box) Save(run *record.Run) error { return disk.Save(boxFile(run), b) }

// SaveNetwork spares readers the gateway's log, which may be long or cut short.
func SaveNetwork(run *record.Run, summary gateway.Summary) error {
	if len(summary.Reached)+len(summary.Blocked)+len(summary.Failed)+len(summary.Pushes)+len(summary.Faults) == 0 {
		return nil
	}
	return disk.Save(networkFile(run), summary)
}

// Refused reports a run that ended before it was recorded.
func Refused(result record.Result) *Report {
	r := &Report{SchemaVersion: SchemaVersion, Settled: true, Started: result.Time, Versions: Versions{Agentbox: version.Current()}}
	r.SetResult(result)
	return r
}

// Read reports on a run from its folder, also while it goes on.
func Read(run *record.Run) (*Report, error) { return read(run, record.Mask{}) }

func read(run *record.Run, mask record.Mask) (*Report, error) {
	start, err := run.ReadStart()
	if err != nil {
		return nil, err
	}
	start.Mask = mask
	result, err := run.ReadResult()
	if errors.Is(err, os.ErrNotExist) && !run.Settled() {
		result = record.Result{Outcome: Running, ExitCode: -1}
	} else if err != nil {
		return nil, err
	}
	return Make(run, start, result, nil), nil
}

// Make is Read for a caller that knows what a full disk may have kept from the
// folder. With a nil network, that too is read from there.
func Make(run *record.Run, start record.Start, result record.Result, network *gateway.Summary) *Report {
	r := &Report{
		SchemaVersion: SchemaVersion, Run: run.ID, Settled: run.Settled(), Started: start.Time,
		Workspace: start.Plan.Workspace, Command: start.Plan.Command, Policy: policyOf(start),
	}
	r.SetResult(result)
	for _, spot := range listBlindSpots(start.Plan.Engine) {
		r.Unobserved = append(r.Unobserved, spot.part)
	}
	var box Box
	for _, err := range []error{disk.Load(boxFile(run), &box), r.readFiles(run), r.readGit(run), r.readNetwork(run, network), r.readGuard(run)} {
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			r.Unreadable = append(r.Unreadable, err.Error())
		}
	}
	r.Boundary, r.Versions = box.Boundary, Versions{Agentbox: start.Version, Image: box.ImageVersion, Agent: box.AgentVersion}
	r.Findings = r.count()
	r.Next = r.nextSteps(run)
	r.redact(run, start)
	return r
}

// SetResult says how the run ended.
func (r *Report) SetResult(result record.Result) {
	r.Outcome, r.ExitCode, r.Stopped, r.Ended, r.Error = result.Outcome, result.ExitCode, result.Stopped, result.Time, result.Error
	r.Limit, r.LimitsHit, r.FailedOn, r.ClockSkew = result.Limit, result.LimitsHit, result.FailedOn, result.ClockSkew
}

// readFiles gives held items as they stand now, without those that were discarded.
func (r *Report) readFiles(run *record.Run) error {
	current, listErr := quarantine.New(run.Dir).List()
	summary, err := workspace.ReadSummary(run)
	if r.Files = summary; listErr != nil {
		return listErr
	}
	if err != nil { // Until a run is settled, only the quarantine has them.
		r.Files.Held = current
		return err
	}
	r.Files.Held = slices.DeleteFunc(current, func(item quarantine.Item) bool { return findHeld(summary.Held, item.Number) < 0 })
	return nil
}

// findHeld returns the index of the item with that number, or -1. items are sorted by number.
func findHeld(items []quarantine.Item, number int) int {
	if index, found := slices.BinarySearchFunc(items, number, func(item quarantine.Item, number int) int { return item.Number - number }); found {
		return index
	}
	return -1
}

func (r *Report) readGit(run *record.Run) error {
	summary, err := gitdir.ReadSummary(run)
	if len(summary.Repos) > 0 {
		r.Git = summary
	}
	return err
}

func (r *Report) readNetwork(run *record.Run, known *gateway.Summary) error {
	if known != nil {
		r.Network = *known
		return nil
	}
	if disk.Load(networkFile(run), &r.Network) == nil {
		return nil
	}
	r.Network = gateway.Summary{}
	return record.NewLog[gateway.Event](run, gateway.LogName).Read(context.Background(), nil, r.Network.Add)
}

func (r *Report) readGuard(run *record.Run) error {
	return record.NewLog[guard.Event](run, guard.LogName).Read(context.Background(), nil, func(event guard.Event) {
		if r.Guard.Calls++; event.Verdict == guard.Deny {
			r.Guard.Denied++
		}
		// Calls that were allowed leave room for those that were not.
		if room := maxListed - len(r.Guard.Decisions); event.Verdict == guard.Deny && room > 0 || event.Verdict != guard.Pass && room > maxListed/2 {
			r.Guard.Decisions = append(r.Guard.Decisions, event)
		}
	})
}
