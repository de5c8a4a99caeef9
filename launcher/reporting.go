package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/boundary"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
	"agentbox/launcher/supply"
	"agentbox/launcher/version"
)

// reporting is what a run keeps for its report.
type reporting struct {
	file  report.File
	start record.Start
	mask  record.Mask
}

// openReport checks --report and --fail-on. Every later refusal is reported.
func (r *run) openReport() (err error) {
	if r.Report != "" && !r.DryRun {
		r.reporting.file, err = report.NewFile(r.Report, r.boxWrites)
	}
	return errors.Join(err, r.reporting.file.Remove(), report.CheckKinds(r.FailOn))
}

// WriteReport stores a form of a report at a path that a box may have tampered with.
func WriteReport(path, text string) error {
	file, err := report.NewFile(path, new(run).boxWrites)
	if err != nil {
		return err
	}
	return file.WriteText(text)
}

// boxWrites reports whether dir is this run's to change, or has been another's workspace.
func (r *run) boxWrites(dir string) bool {
	roots := append([]string{"."}, r.Flags.Writable...)
	if r.profile != nil {
		roots = append(roots, r.profile.AllWritableRoots()...)
	}
	here, _ := os.Stat(dir)
	for _, root := range roots {
		if info, err := os.Stat(root); err == nil && os.SameFile(info, here) {
			return true
		}
	}
	dirs, _ := plan.UserDirs()
	_, err := os.Lstat(dirs.Project(dir))
	return err == nil
}

// refuse ends a run that has no record.
func (r *run) refuse(reason error) (int, error) {
	if r.plan != nil {
		r.reporting.mask = r.secretMask()
	}
	result := r.result(reason)
	return result.ExitCode, errors.Join(reason, r.reporting.file.Write(report.Refused(result)))
}

// Refuse ends a run whose command line could not be read to its end.
func Refuse(options Options, reason error) (int, error) {
	r := &run{Options: options}
	return r.refuse(errors.Join(reason, r.openReport()))
}

// secretMask covers what was passed with --env or is a credential's variable.
func (r *run) secretMask() (mask record.Mask) {
	for _, name := range r.passedVariables() {
		mask.Add(name, r.plan.Env[name].Text)
	}
	if !r.boxed() { // It has all of a CI job's variables.
		for name, value := range r.host.Env {
			if slices.ContainsFunc([]string{"TOKEN", "SECRET", "PASSWORD", "KEY"}, func(word string) bool { return strings.Contains(name, word) }) {
				mask.Add(name, value)
			}
		}
	}
	for _, credential := range r.profile.Credentials {
		mask.Add(credential.Env, r.host.Env[credential.Env])
	}
	for _, credential := range r.plan.Egress.Credentials { // the agent's too
		mask.Add(credential.Env, r.host.Env[credential.Env])
	}
	return mask
}

// passedVariables names those whose value the caller has let in.
func (r *run) passedVariables() (names []string) {
	for _, entry := range r.profile.Env {
		if name, _, _ := strings.Cut(entry, "="); r.plan.Env[name].FromCaller {
			names = append(names, name)
		}
	}
	return names
}

func (r *run) masked(text string) string { return r.reporting.mask.Apply(text) }

func (r *run) saveStart() error {
	r.reporting.mask = r.secretMask()
	stored, permissions := *r.plan, r.profile.Permissions
	stored.Command = slices.Clone(stored.Command)
	for i, argument := range stored.Command {
		stored.Command[i] = r.masked(argument)
	}
	r.reporting.start = record.Start{
		Time: time.Now(), Version: version.Current(), Plan: &stored, FailOn: r.FailOn,
		Mask: r.reporting.mask, HasSecrets: !r.reporting.mask.IsEmpty(),
		Rules: record.Rules{Profile: r.profile.Name, HideRoots: r.profile.HideRoots, Allow: permissions.Allow, Ask: permissions.Ask, Deny: permissions.Deny},
	}
	return r.record.SaveStart(r.reporting.start)
}

// serveReport answers `agentbox report` while the run is live, as no other process can mask its secrets.
func (r *run) serveReport(w http.ResponseWriter, _ *http.Request) {
	live, err := report.ReadLive(r.record, r.reporting.mask)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.NewEncoder(w).Encode(live) // the client notices a truncated reply
}

// noteBox records what the box is while the run goes on, as no step waits for that.
func (r *run) noteBox(ctx context.Context, evidence []string) {
	noted := make(chan struct{})
	r.stops = append(r.stops, func() { <-noted })
	p, agentVersion := *r.plan, r.agentVersion() // which may ask the box, before a quick command ends it
	go func() {
		defer close(noted)
		box := report.Box{AgentVersion: agentVersion, ImageVersion: supply.NewImages(r.host.Dirs, nil).Version(ctx, &p, r.box)}
		if p.Engine != plan.EngineHost {
			box.Boundary = &boundary.Verdict{Recognised: true, Kind: boundary.Agentbox, Evidence: evidence, Reasons: []string{}, Egress: boundary.EgressNone}
			if p.HasInterface() { // The evidence says what was found of it.
				box.Boundary.Egress = boundary.EgressUnknown
			}
		} else if facts, err := boundary.Measure(); err == nil {
			box.Boundary = new(boundary.Judge(facts))
		}
		_ = box.Save(r.record) // The report then leaves these out.
	}()
}
