package profiles

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/disk"
)

const trustVersion = 1

// Trust is what a project's files ask for, and whether the caller has agreed.
type Trust struct {
	// Files are the project's config files, weakest first.
	Files []string `json:"files,omitempty"`
	// Widenings is everything that they widen.
	Widenings []Widening `json:"widenings,omitempty"`
	// Pending is what stands in the way of a run. It is empty once they are trusted.
	Pending []Widening `json:"pending,omitempty"`

	path string
	// conditions is what would widen if the files were gone. A widening was
	// agreed to beside these restrictions, so it lasts only as long as they do.
	conditions []Widening
}

// trustRecord is the stored form. No box can reach the state folder.
type trustRecord struct {
	Version    int        `json:"version"`
	Files      []string   `json:"files"`
	Widenings  []Widening `json:"widenings"`
	Conditions []Widening `json:"conditions"`
}

// judgeProject compares the run's settings with and without the project's files.
func (s *sources) judgeProject(without, with []*Setting) (Trust, error) {
	var t Trust
	dir := s.workspace
	for _, l := range s.project {
		t.Files, dir = append(t.Files, l.origin.Source), l.dir
	}
	t.path = filepath.Join(s.dirs.Project(dir), "trust.json")
	if len(s.project) == 0 {
		return t, nil
	}
	if t.Widenings = widenings(without, with, s.top); len(t.Widenings) == 0 {
		return t, nil
	}
	if slices.Contains(t.Widenings, Widening{Key: "mode", Value: ModeBypass}) {
		return t, withFix(t.subject()+": a project cannot turn bypass on", "remove the mode, or the extends that leads to it, and pass --bypass")
	}
	// Flags are left out here, so that they do not void trust.
	_, without = s.stack()
	_, with = s.stack(s.project)
	// So are limits: they keep nothing from the box, and lowering one must stay free.
	isLimit := func(setting *Setting) bool { return setting.key.tightens() == tightensLower }
	t.conditions = widenings(slices.DeleteFunc(with, isLimit), slices.DeleteFunc(without, isLimit), s.top)

	record, err := readTrust(t.path)
	if t.Pending = missingFrom(record.Widenings, t.Widenings); len(t.Pending) == 0 {
		t.Pending = missingFrom(t.conditions, record.Conditions)
	}
	return t, err
}

func missingFrom(known, wanted []Widening) []Widening {
	set := make(map[Widening]bool, len(known))
	for _, w := range known {
		set[w] = true
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(w Widening) bool { return set[w] })
}

// readTrust takes a damaged record, or one of another version, for no trust.
func readTrust(path string) (trustRecord, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return trustRecord{}, withFix("cannot read what was trusted: "+err.Error(), "make the file readable, or delete it")
	}
	var record trustRecord
	if json.Unmarshal(data, &record) != nil || record.Version != trustVersion {
		record = trustRecord{}
	}
	return record, nil
}

// Grant trusts exactly t.Widenings, whatever the files say by now.
func (t Trust) Grant() error {
	data, err := json.MarshalIndent(trustRecord{Version: trustVersion, Files: t.Files, Widenings: t.Widenings, Conditions: t.conditions}, "", "  ")
	if err != nil {
		return err
	}
	return disk.Exclusively(filepath.Dir(t.path), func() error { return disk.ReplaceDurably(t.path, data, 0o600) })
}

// Revoke forgets what was trusted for the project.
func (t Trust) Revoke() error {
	if err := os.Remove(t.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(t.path))
}

// Err is the refusal for what is pending, or nil.
func (t Trust) Err() error {
	if len(t.Pending) == 0 {
		return nil
	}
	var cause strings.Builder
	fmt.Fprintf(&cause, "%s widens the box, and you have not trusted this:", t.subject())
	for _, w := range t.Pending {
		cause.WriteString("\n  " + w.String())
	}
	return withFix(cause.String(), "if you agree, run `agentbox trust` (with the same --profile, if you gave one)")
}
