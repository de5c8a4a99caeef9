package runs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"agentbox/launcher/console"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/record"
)

// Attach shows a run's output from its start, and types into its terminal if it
// has one. It returns the run's exit status, or 0 when the caller leaves first.
func Attach(ctx context.Context, id string, caller console.Console) (int, error) {
	run, start, err := findWatched(id)
	if err != nil {
		return record.StatusRefused, err
	}
	if !start.Plan.Unattended {
		return record.StatusRefused, message.WithFix(fmt.Errorf("run %s belongs to the terminal that started it", run.ID),
			"`agentbox exec %s` opens a shell in its box", run.ID)
	}
	client := controlClient(run)
	send := func(method string, body []byte) error { return askRun(ctx, client, method, "/terminal", body) }
	resize := func(size link.Size) error {
		var body bytes.Buffer
		return errors.Join(link.Send(&body, size), send(http.MethodPut, body.Bytes()))
	}

	if caller.Interactive() && send(http.MethodPost, nil) == nil {
		fmt.Fprintln(caller.Err, "agentbox: attached; Ctrl-] leaves the run going")
		err = caller.Remote(ctx, resize, func(keys []byte) error { return send(http.MethodPost, keys) },
			func(ctx context.Context) error { return copyOutput(ctx, run, true, caller.Out, caller.Err, caller.Err) })
	} else {
		err = copyOutput(ctx, run, true, message.ForTerminal(caller.Out), message.ForTerminal(caller.Err), caller.Err)
	}
	if errors.Is(err, console.ErrLeft) {
		return 0, nil
	} else if err != nil {
		return record.StatusRefused, err
	}
	result, err := run.ReadResult()
	if err != nil {
		return record.StatusRefused, err
	}
	return result.ExitCode, nil
}
