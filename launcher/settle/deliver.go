package settle

import (
	"errors"
	"fmt"
	"strings"

	"agentbox/launcher/message"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
)

// Deliver applies --fail-on to the report of an ended run, and writes it to file.
// Where either changes the result, it stores that and returns the reason.
func Deliver(run *record.Run, made *report.Report, result record.Result, failOn []string, file report.File) error {
	var failure error
	fail := func(status int, reason error) {
		if failure = errors.Join(failure, reason); result.ExitCode == 0 {
			result.ExitCode = status
		}
		result.Error = strings.TrimPrefix(result.Error+"\n"+reason.Error(), "\n")
		made.SetResult(result)
		_ = run.SaveResult(result) // The caller is told in any case.
	}
	if status, err := Judge(made, failOn); err != nil && made.Settled && result.FailedOn == nil {
		result.FailedOn = made.Findings.Among(failOn)
		fail(status, err)
	}
	if err := file.Write(made); err != nil {
		fail(record.StatusRefused, err)
	} else {
		run.Reported()
	}
	return failure
}

// Judge gives the exit status for --fail-on. A report that is not whole does not pass.
func Judge(made *report.Report, failOn []string) (int, error) {
	if found := made.Findings.Among(failOn); len(found) > 0 {
		return record.StatusFindings, fmt.Errorf("failed by --fail-on %s: the run has %s", strings.Join(found, ","), made.Findings)
	}
	if made.Policy != nil {
		if err := report.CheckObservable(made.Policy.Engine, failOn); err != nil {
			return record.StatusRefused, err
		}
	}
	if len(failOn) > 0 && (!made.Settled || len(made.Unreadable) > 0) {
		return record.StatusRefused, message.WithFix(errors.New("--fail-on cannot pass a run whose record is not whole"),
			"wait for its end with `agentbox attach %s`, or see `agentbox report %[1]s`", made.Run)
	}
	return 0, nil
}
