package runs

import (
	"cmp"
	"context"

	"agentbox/launcher/console"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/record"
)

// Exec runs one more command in a live box; with none, its shell.
func Exec(ctx context.Context, id string, argv []string, caller console.Console) (int, error) {
	run, err := findLive(id)
	if err != nil {
		return record.StatusRefused, err
	}
	conn, err := dialRun(run)
	if err != nil {
		return record.StatusRefused, err
	}
	client := link.NewClient(link.OverSocket(conn))
	defer client.Close()
	// The connection is a link from the first byte of the answer on.
	if _, err := conn.Write([]byte("POST /exec HTTP/1.0\r\n\r\n")); err != nil {
		return record.StatusRefused, err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return record.StatusRefused, err
	}

	command := link.Command{Argv: link.AsBytes(argv)}
	caller.Describe(&command)
	signals := caller.Signals()
	process, status, err := console.Start(client, command)
	if err != nil {
		return cmp.Or(status, record.StatusRefused), err
	}
	defer process.Close()
	end, err := caller.Attach(ctx, process, command, signals)
	if err != nil {
		return record.StatusRefused, err
	}
	return end.Status(), nil
}
