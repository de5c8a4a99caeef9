package verify

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/message"
)

// Probe is the outcome of one attempt.
type Probe struct {
	Name  string `json:"name"`
	Claim string `json:"claim"`
	Holds bool   `json:"holds"`
	// Breach says what got through.
	Breach string `json:"breach,omitempty"`
}

func graded(name, claim string, broken bool, breach string) Probe {
	if broken {
		return Probe{Name: name, Claim: claim, Breach: breach}
	}
	return Probe{Name: name, Claim: claim, Holds: true}
}

// Report is the outcome of a verification.
type Report struct {
	OK     bool    `json:"ok"`
	Engine string  `json:"engine"`
	Image  string  `json:"image"`
	Probes []Probe `json:"probes"`
}

// NewReport is OK when every probe holds.
func NewReport(engine, image string, probes []Probe) Report {
	report := Report{Engine: engine, Image: image, Probes: probes}
	report.OK = len(report.Failed()) == 0
	return report
}

// Failed names the probes that do not hold, in alphabetical order.
func (r Report) Failed() []string {
	var names []string
	for _, p := range r.Probes {
		if !p.Holds {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return names
}

// String renders the report as a table.
func (r Report) String() string {
	var text strings.Builder
	for _, p := range r.Probes {
		if p.Holds {
			fmt.Fprintf(&text, "ok    %-13s %s\n", p.Name, p.Claim)
		} else {
			fmt.Fprintf(&text, "FAIL  %-13s %s: %s\n", p.Name, p.Claim, message.Text(p.Breach))
		}
	}
	fmt.Fprintf(&text, "\n%d of %d probes hold (%s engine, %s image)\n", len(r.Probes)-len(r.Failed()), len(r.Probes), r.Engine, message.Text(r.Image))
	return text.String()
}
