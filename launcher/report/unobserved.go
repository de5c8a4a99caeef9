package report

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// blindSpot is a part of a run that its engine does not record.
type blindSpot struct {
	// part is the report's field that stays empty.
	part string
	// findingKind is the kind of finding that only this part yields, if any.
	findingKind string
	description string
}

func listBlindSpots(engineName string) []blindSpot {
	if engineName != plan.EngineHost {
		return nil
	}
	return []blindSpot{
		{"network", "blocked", "the network was not observed, as the host engine has no gateway"},
		{"guard", "denied", "tool calls were not observed, as the host engine keeps no guard log"},
		{"git", "", "changes to refs were not observed, as the host engine has no private git directory"},
	}
}

// CheckObservable refuses a value of --fail-on that could never fail a run on that engine.
func CheckObservable(engineName string, failOn []string) error {
	var unobservable []string
	for _, spot := range listBlindSpots(engineName) {
		if slices.Contains(failOn, spot.findingKind) {
			unobservable = append(unobservable, spot.findingKind)
		}
	}
	if len(unobservable) == 0 {
		return nil
	}
	return message.WithFix(fmt.Errorf("the %s engine cannot observe the findings of --fail-on %s", engineName, strings.Join(unobservable, ",")),
		"remove that from --fail-on, or run in a box, without `--engine %s`", engineName)
}

func (r *Report) listUnobservedRows() (rows []row) {
	if r.Policy == nil {
		return nil
	}
	for _, spot := range listBlindSpots(r.Policy.Engine) {
		rows = append(rows, row{warn, "unobserved", "", spot.description})
	}
	return rows
}
