// Package doctor examines what a run needs of this machine. It changes nothing,
// starts no agent and prints no secret, and each problem comes with its fix.
package doctor

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// Status is how much a finding matters.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Note marks something that only some runs need.
	Note Status = "note"
	// Problem marks something that stops a plain `agentbox run -- COMMAND`.
	Problem Status = "problem"
)

// Finding is the result of one check.
type Finding struct {
	Topic  string `json:"topic"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Report is all findings.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// Examine runs every check, for the project in the working directory.
func Examine(ctx context.Context, dirs profiles.Dirs, flags profiles.Flags) (Report, error) {
	host, err := plan.ThisHost(dirs)
	if err != nil {
		return Report{}, err
	}
	profile, err := profiles.Load(dirs, ".", flags)
	if err != nil {
		profile = &profiles.Resolved{Engine: plan.EngineAuto}
	}
	findings := []Finding{finding("config", "profile "+profile.Name, err, Problem), stateFolder(dirs.State)}
	findings = append(findings, engines(ctx, &profile.Profile)...)
	if profile.Engine == plan.EngineKubernetes {
		findings = append(findings, finding("kubernetes engine", "you may make and remove Pods", cluster(ctx, profile, dirs.Home), Problem))
	}
	if system := os.DirFS("/"); runtime.GOOS == "linux" {
		findings = append(findings, appArmor(system, host), seLinux(system), cgroups())
	}
	findings = append(findings, agentFindings(profile, host)...)
	return Report{!slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Problem }), findings}, nil
}

// finding reports well if err is nil, and else err's cause and fix.
func finding(topic, well string, err error, otherwise Status) Finding {
	if err == nil {
		return Finding{Topic: topic, Status: OK, Detail: well}
	}
	var causes, fixes []string
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if fix, ok := strings.CutPrefix(line, "fix: "); ok {
			fixes = append(fixes, fix)
		} else {
			causes = append(causes, strings.TrimSpace(line))
		}
	}
	return Finding{topic, otherwise, strings.Join(causes, "; "), strings.Join(fixes, "; ")}
}

// String renders the report for a terminal.
func (r Report) String() string {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "%-8s %-20s %s\n", f.Status, message.Text(f.Topic), message.Text(f.Detail))
		if f.Fix != "" {
			fmt.Fprintf(&text, "%29s fix: %s\n", "", message.Text(f.Fix))
		}
	}
	return text.String()
}
