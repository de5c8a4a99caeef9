package boundary

import (
	"fmt"
	"strings"

	"agentbox/launcher/message"
)

// String renders the verdict for a terminal.
func (v Verdict) String() string {
	var text strings.Builder
	row := func(label, value string) { fmt.Fprintf(&text, "%-9s %s\n", label, message.Text(value)) }
	if v.Recognised {
		row("verdict", "a boundary")
	} else {
		row("verdict", "not a boundary")
	}
	row("kind", string(v.Kind))
	for _, reason := range v.Reasons {
		row("reason", reason)
	}
	for _, evidence := range v.Evidence {
		row("evidence", evidence)
	}
	if v.Root {
		row("user", "root")
	} else {
		row("user", "not root")
	}
	row("egress", v.Egress.describe())
	return text.String()
}

func (e Egress) describe() string {
	switch e {
	case EgressNone:
		return "none: only loopback is up"
	case EgressLocal:
		return "local: there is no default route"
	case EgressOpen:
		return "looks open: there is a default route"
	default:
		return string(e)
	}
}
