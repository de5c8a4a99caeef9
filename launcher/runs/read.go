package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"agentbox/launcher/gateway"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
	"agentbox/launcher/retry"
	"agentbox/launcher/settle"
)

// PrintOutput prints what a run's command has printed, and with follow goes on until it ends.
func PrintOutput(ctx context.Context, id string, follow bool, stdout, stderr *os.File) error {
	run, start, err := findWatched(id)
	if err != nil {
		return err
	}
	if !start.Plan.Unattended {
		return message.WithFix(fmt.Errorf("run %s was attended, so its output was not kept", run.ID),
			"output is kept with --bypass, -p or --detach; `agentbox logs --network` works for every run")
	}
	return copyOutput(ctx, run, follow, message.ForTerminal(stdout), message.ForTerminal(stderr), stderr)
}

// copyOutput ends with what agentbox itself said, on own.
func copyOutput(ctx context.Context, run *record.Run, follow bool, stdout, stderr io.Writer, own *os.File) error {
	gap := func() { fmt.Fprintln(stderr, "agentbox: earlier output was dropped at limits.log") }
	if err := run.ReadOutput(ctx, follow, stdout, stderr, gap); err != nil {
		return err
	}
	if follow {
		if err := settle.Await(ctx, run); err != nil {
			return err
		}
	}
	said, _ := os.ReadFile(run.MessagesFile())
	if len(said) == 0 {
		return nil
	}
	message.Legible(own)
	_, err := stderr.Write(said)
	return err
}

// NetworkLog calls visit with each decision of a run's gateway. With follow, it goes on until the run ends.
func NetworkLog(ctx context.Context, id string, follow bool, visit func(gateway.Event)) error {
	run, err := findRun(id)
	if err != nil {
		return err
	}
	if start, err := run.ReadStart(); err == nil && start.Plan.Engine == plan.EngineHost {
		return message.WithFix(fmt.Errorf("the network of run %s was not observed, as the host engine has no gateway", run.ID), "run in a box, without `--engine host`")
	}
	return record.NewLog[gateway.Event](run, gateway.LogName).Read(ctx, func() bool { return follow && run.Live() }, visit)
}

// ReadReport reports on the run with that id, for "" the project's last, or reads
// the file that --report wrote. The run is then nil unless its record is still here.
func ReadReport(id, file string) (*report.Report, *record.Run, error) {
	if file == "" {
		run, err := findRun(id)
		if err != nil {
			return nil, nil, err
		}
		made, err := readRunReport(run)
		return made, run, err
	}
	if id != "" {
		return nil, nil, message.WithFix(errors.New("both a run and --from are named"), "leave one of them out")
	}
	made, err := report.Load(file)
	if err != nil || made.Run == "" {
		return made, nil, err
	}
	run, _ := findRun(made.Run)
	return made, run, nil
}

// launcherTimeout bounds the wait for a run that is starting or being settled, when its launcher does not answer.
const launcherTimeout = 5 * time.Second

// readRunReport asks the launcher of a live run that has secrets, as no other process can mask them.
func readRunReport(run *record.Run) (*report.Report, error) {
	if start, err := run.ReadStart(); err == nil && start.HasSecrets {
		ctx, cancel := context.WithTimeout(context.Background(), launcherTimeout)
		defer cancel()
		for range retry.Until(ctx, 50*time.Millisecond, 50*time.Millisecond) {
			if !run.Live() {
				break
			}
			if live, err := fetchLiveReport(ctx, run); err == nil {
				return live.Unwrap(), nil
			}
		}
	}
	return report.Read(run)
}

func fetchLiveReport(ctx context.Context, run *record.Run) (live report.Live, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://run/report", nil)
	if err != nil {
		return live, err
	}
	response, err := controlClient(run).Do(request)
	if err != nil {
		return live, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&live) // an error reply is plain text
	return live, err
}
