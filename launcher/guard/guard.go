// Package guard decides on an agent's tool calls before they run: it blocks
// irreversible commands and applies the permission rules. Whatever goes wrong
// while deciding blocks the call. The guard is advice that saves an agent a
// wasted step. It cannot see into scripts or programs, so no promise of the
// box rests on it.
package guard

import (
	"errors"
	"fmt"
	"slices"

	"agentbox/launcher/guard/shell"
	"agentbox/profiles/rule"
)

// Verdict is the outcome for one call.
type Verdict string

// The verdicts, weakest first.
const (
	// Pass leaves the call to the agent's own permission mode.
	Pass  Verdict = "pass"
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// Decision is a verdict and why it was reached.
type Decision struct {
	Verdict Verdict `json:"verdict"`
	// Rule is a permission rule as written, or the name of a built-in check.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Policy is all that a decision depends on.
type Policy struct {
	Workspace string   `json:"workspace"`
	Home      string   `json:"home"`
	Allow     []string `json:"allow,omitempty"`
	Ask       []string `json:"ask,omitempty"`
	Deny      []string `json:"deny,omitempty"`
}

// Decide judges one call. Deny beats ask and ask beats allow, whichever is more
// specific, and the built-in checks count as deny.
func (p Policy) Decide(call Call) Decision {
	deny, denyErr := parseRules(p.Deny)
	ask, askErr := parseRules(p.Ask)
	allow, allowErr := parseRules(p.Allow)
	commands, shellErr := p.commands(call)
	if err := errors.Join(denyErr, askErr, allowErr, shellErr); err != nil {
		return failed(err)
	}
	for _, command := range commands {
		if found := p.irreversible(command); found != nil {
			return Decision{Deny, found.kind, fmt.Sprintf("%s %s, which cannot be undone", excerpt(command.String()), found.effect)}
		}
	}
	subject := subject{p, call, commands}
	if i := slices.IndexFunc(deny, subject.restrictedBy); i >= 0 {
		return Decision{Deny, deny[i].Text, "it matches a rule in permissions.deny"}
	}
	if i := slices.IndexFunc(ask, subject.restrictedBy); i >= 0 {
		return Decision{Ask, ask[i].Text, "it matches a rule in permissions.ask"}
	}
	if text, ok := subject.allowedBy(allow); ok {
		return Decision{Allow, text, "permissions.allow covers all of it"}
	}
	return Decision{Verdict: Pass}
}

// commands lists the simple commands of a shell call, and none for other tools.
func (p Policy) commands(call Call) ([]shell.Command, error) {
	if call.Tool != shellTool {
		return nil, nil
	}
	return shell.Parse(call.Subject, shell.Place{Dir: call.Dir, Home: p.Home, Workspace: p.Workspace})
}

func parseRules(texts []string) ([]rule.Rule, error) {
	rules := make([]rule.Rule, len(texts))
	for i, text := range texts {
		var err error
		if rules[i], err = rule.Parse(text); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// failed is the decision when none could be reached.
func failed(err error) Decision { return Decision{Deny, "cannot decide", err.Error()} }

func excerpt(text string) string {
	if text == "" {
		return "a redirection"
	}
	return "`" + clip(text, 200) + "`"
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return text[:limit] + "..."
}
