package report

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"

	"agentbox/launcher/disk"
	"agentbox/launcher/gateway"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
)

// Nothing that identifies a secret is stored, so only a process that has the values can
// mask them. It saves the result when the run is settled, for every later reader.

// redactedParts holds the masked form of each part of a Report that contains a secret.
// The other parts are nil, and are read from the run's record.
type redactedParts struct {
	Workspace *string            `json:"workspace,omitempty"`
	Files     *workspace.Summary `json:"files,omitempty"`
	Git       *gitdir.Summary    `json:"git,omitempty"`
	Network   *gateway.Summary   `json:"network,omitempty"`
	Guard     *Guard             `json:"guard,omitempty"`
}

func redactedPartsFile(run *record.Run) string   { return filepath.Join(run.Dir, "redacted.json") }
func redactedDetailsFile(run *record.Run) string { return filepath.Join(run.Dir, "redacted.html") }

const (
	withheldText   = "(withheld)"
	withheldReason = "names are withheld, because the run was given secrets and its launcher has not masked them; `agentbox diff` and `agentbox logs --network` show them unmasked"
)

// redact removes the run's secrets from every text that the box may have written.
func (r *Report) redact(run *record.Run, start record.Start) {
	if r.mask = start.MaskFunc(); r.mask != nil {
		maskPart(&r.Error, r.mask)
		maskPart(&r.Unreadable, r.mask)
		r.redacted = redactedParts{
			Workspace: maskPart(&r.Workspace, r.mask), Files: maskPart(&r.Files, r.mask), Git: maskPart(&r.Git, r.mask),
			Network: maskPart(&r.Network, r.mask), Guard: maskPart(&r.Guard, r.mask),
		}
	} else if start.HasSecrets && r.loadRedacted(run) != nil {
		r.withholdText()
	}
}

func (r *Report) loadRedacted(run *record.Run) error {
	var parts redactedParts
	if err := disk.Load(redactedPartsFile(run), &parts); err != nil {
		return err
	}
	// Apply and discard change these after the parts were saved.
	if parts.Files != nil {
		saved := parts.Files.Held
		parts.Files.Held = nil
		for _, item := range saved {
			if index := findHeld(r.Files.Held, item.Number); index >= 0 {
				item.State = r.Files.Held[index].State
				parts.Files.Held = append(parts.Files.Held, item)
			}
		}
	}
	if parts.Git != nil {
		parts.Git.Deferred = r.Git.Deferred
	}
	replacePart(&r.Workspace, parts.Workspace)
	replacePart(&r.Files, parts.Files)
	replacePart(&r.Git, parts.Git)
	replacePart(&r.Network, parts.Network)
	replacePart(&r.Guard, parts.Guard)
	return nil
}

func replacePart[Part any](part, replacement *Part) {
	if replacement != nil {
		*part = *replacement
	}
}

// withholdText fails closed when the secrets are unknown. Counts and kinds stay.
func (r *Report) withholdText() {
	withheld := false
	withhold := func(text string) string {
		if text == "" || text == r.Run || text == r.Workspace {
			return text
		}
		withheld = true
		return withheldText
	}
	maskPart(&r.Files, withhold)
	maskPart(&r.Git, withhold)
	maskPart(&r.Network, withhold)
	maskPart(&r.Guard, withhold)
	if withheld {
		r.Unreadable = append(r.Unreadable, withheldReason)
	}
}

// SaveRedacted stores what later readers need in place of the secrets. It does nothing
// unless Make was given them and could read every part. The run must be fully settled.
func (r *Report) SaveRedacted(run *record.Run) error {
	if r.mask == nil || len(r.Unreadable) > 0 {
		return nil
	}
	details, err := r.renderDetails(run, r.mask)
	if err == nil {
		err = disk.Replace(redactedDetailsFile(run), []byte(details), 0o600)
	}
	return errors.Join(err, disk.Save(redactedPartsFile(run), r.redacted))
}

// Live is a masked report on a live run, as its launcher serves it.
type Live struct {
	Report *Report `json:"report"`
	// Details is the HTML of the timeline and the diff.
	Details string `json:"details"`
}

// ReadLive is Read for the process that has the run's secrets.
func ReadLive(run *record.Run, mask record.Mask) (Live, error) {
	r, err := read(run, mask)
	if err != nil {
		return Live{}, err
	}
	details, err := r.renderDetails(run, mask.Apply)
	return Live{r, details}, err
}

// Unwrap returns the Report, whose HTML then includes the Details.
func (l Live) Unwrap() *Report {
	l.Report.details = l.Details
	return l.Report
}

// readDetails returns the HTML of the timeline and the diff, without secrets. The run may be nil.
func (r *Report) readDetails(run *record.Run) (string, error) {
	if r.details != "" {
		return r.details, nil
	}
	unmasked := record.Mask{}.Apply
	if run == nil {
		return r.renderDetails(nil, unmasked)
	}
	start, err := run.ReadStart()
	switch {
	case err != nil:
		return "", err
	case start.MaskFunc() != nil:
		return r.renderDetails(run, start.MaskFunc())
	case !start.HasSecrets:
		return r.renderDetails(run, unmasked)
	}
	saved, err := os.ReadFile(redactedDetailsFile(run))
	if errors.Is(err, os.ErrNotExist) {
		return "<p class=note>The timeline and the diff are withheld, because the run was given secrets and its launcher has not masked them.</p>\n", nil
	}
	return string(saved), err
}

// maskPart masks part in place, and returns it if that changed it, or else nil. It selects
// by type, so that no new field is missed and no keyword such as "modified" is replaced.
func maskPart[Part any](part *Part, mask func(string) string) (changed *Part) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch {
		case !v.CanSet():
		case v.Type() == reflect.TypeFor[string]() || v.Type() == reflect.TypeFor[safefs.Path]():
			if masked := mask(v.String()); masked != v.String() {
				v.SetString(masked)
				changed = part
			}
		case v.Kind() == reflect.Slice:
			for _, item := range v.Seq2() {
				walk(item)
			}
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				walk(field)
			}
		}
	}
	walk(reflect.ValueOf(part).Elem())
	return changed
}
