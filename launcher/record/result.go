package record

import (
	"fmt"
	"path/filepath"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/plan"
)

// Exit statuses of agentbox's own.
const (
	StatusFindings = 1
	StatusTimedOut = 124
	StatusRefused  = 125
	StatusKilled   = 137
)

// Outcome says how a run ended.
type Outcome string

// The outcomes.
const (
	// Exited and Signalled are the command's own ends.
	Exited    Outcome = "exited"
	Signalled Outcome = "signalled"
	// TimedOut covers the idle timeout too; Limited covers the other limits.
	TimedOut Outcome = "timeout"
	Limited  Outcome = "limit"
	// Refused means that the command never started, and Failed that agentbox failed it later.
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
)

// Start is what is known of a run before its box starts.
type Start struct {
	Time time.Time `json:"time"`
	// Version is agentbox's.
	Version string     `json:"version"`
	Plan    *plan.Plan `json:"plan"`
	Rules   Rules      `json:"rules"`
	FailOn  []string   `json:"failOn,omitempty"`
	// HasSecrets says that the run's Mask is not empty. The Mask itself is never stored.
	HasSecrets bool        `json:"hasSecrets,omitempty"`
	Mask       Mask        `json:"-"`
	LegacyMask *LegacyMask `json:"mask,omitempty"`
}

// MaskFunc returns the function that masks the run's secrets, or nil if this process knows of none.
func (s Start) MaskFunc() func(string) string {
	switch {
	case s.LegacyMask != nil:
		return s.LegacyMask.Apply
	case !s.Mask.IsEmpty():
		return s.Mask.Apply
	}
	return nil
}

// Rules is the policy that a Plan does not show.
type Rules struct {
	Profile   string   `json:"profile"`
	HideRoots []string `json:"hideRoots,omitempty"`
	// Allow, Ask and Deny are the guard's.
	Allow []string `json:"allow,omitempty"`
	Ask   []string `json:"ask,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// Result is how a run ended.
type Result struct {
	Time     time.Time `json:"time"`
	ExitCode int       `json:"exitCode"`
	Outcome  Outcome   `json:"outcome"`
	// Stopped says that the caller ended the run with `agentbox stop`, which is no error.
	Stopped bool `json:"stopped,omitempty"`
	// Limit names the limit that ended the run, and LimitsHit all that were reached.
	Limit     string   `json:"limit,omitempty"`
	LimitsHit []string `json:"limitsHit,omitempty"`
	// ClockSkew is how many seconds the box's clock was ahead, if it was ever more than a minute off.
	ClockSkew int64 `json:"clockSkew,omitempty"`
	// FailedOn lists the kinds of finding that --fail-on named and the run has.
	FailedOn []string `json:"failedOn,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// SaveStart stores the Start.
func (r *Run) SaveStart(start Start) error { return save(r, "start.json", start) }

// RewriteStart replaces the Start of an ended run, which a power cut must not damage.
func (r *Run) RewriteStart(start Start) error {
	return disk.SaveDurably(filepath.Join(r.Dir, "start.json"), start)
}

// StartFiles lists what must be durable for the run to be settled after a power cut.
func (r *Run) StartFiles() []string { return []string{filepath.Join(r.Dir, "start.json"), r.marker()} }

// ReadStart returns what SaveStart stored.
func (r *Run) ReadStart() (Start, error) { return load[Start](r, "start.json") }

// SaveResult stores the Result.
func (r *Run) SaveResult(result Result) error { return save(r, "result.json", result) }

// ReadResult returns what SaveResult stored, or os.ErrNotExist while the run goes on.
func (r *Run) ReadResult() (Result, error) { return load[Result](r, "result.json") }

func save[Content any](r *Run, name string, content Content) error {
	return disk.Save(filepath.Join(r.Dir, name), content)
}

func load[Content any](r *Run, name string) (content Content, err error) {
	if err = disk.Load(filepath.Join(r.Dir, name), &content); err != nil {
		err = fmt.Errorf("cannot read run %s: %w", r.ID, err)
	}
	return content, err
}
