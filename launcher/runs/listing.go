package runs

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// Listing is what `agentbox ps` shows.
type Listing []line

// line is a Listed in both of its forms. No field has a control character.
type line struct {
	id, started string
	// cells are the table's other columns, with tabs between them.
	cells, json string
}

func (l line) isZero() bool { return l.id == "" }

func (l Listed) line() line {
	state, found := "running", ""
	if l.Result != nil {
		state, found = fmt.Sprintf("%s (%d)", l.Result.Outcome, l.Result.ExitCode), "unknown"
		if l.Result.Stopped {
			state = "stopped"
		}
	}
	if l.Findings != nil {
		found = cmp.Or(l.Findings.String(), "none")
		if l.Engine == plan.EngineHost { // it observes files alone
			found = cmp.Or(l.Findings.String(), "none in files")
		}
	}
	cells := fmt.Sprintf("%s\t%s\t%s\t%.60s", state, found, message.Text(l.Workspace), message.Text(strings.Join(l.Command, " ")))
	text, _ := message.JSON(l, "") // It was read from JSON.
	return line{l.ID, l.Started.Format(time.RFC3339), cells, strings.TrimSpace(string(text))}
}

// JSON gives each run as a Listed.
func (l Listing) JSON() []json.RawMessage {
	all := make([]json.RawMessage, len(l))
	for i, line := range l {
		all[i] = json.RawMessage(line.json)
	}
	return all
}

// WriteTable writes a heading, and a row for each run.
func (l Listing) WriteTable(out io.Writer) error {
	buffered := bufio.NewWriterSize(out, 64<<10)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTARTED\tSTATE\tFINDINGS\tWORKSPACE\tCOMMAND")
	for _, line := range l {
		started, _ := time.Parse(time.RFC3339, line.started)
		fmt.Fprintf(table, "%s\t%s\t%s\n", line.id, started.Local().Format("Jan 2 15:04"), line.cells)
	}
	return cmp.Or(table.Flush(), buffered.Flush())
}
