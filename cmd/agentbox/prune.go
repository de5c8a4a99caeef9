package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"agentbox/launcher/message"
	"agentbox/launcher/runs"
)

func pruneCommand() *cobra.Command {
	var days uint16
	var yes, dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove the records, logs, journals and replicas of old runs",
		Long: `Remove the records, logs, journals and replicas of old runs. Each project's last run
stays, and so does any run that has the only copy of some work. The built dev
containers of projects that no longer exist go too.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			pruning, err := runs.PlanPruning(time.Duration(days) * 24 * time.Hour)
			if err != nil {
				return err
			}
			verb := "would remove"
			if !dryRun {
				if err := confirm(cmd, yes || len(pruning.Remove) == 0, fmt.Sprintf("Remove %s, which can then not be undone?", message.Count(len(pruning.Remove), "run"))); err != nil {
					return err
				}
				if verb, err = "removed", pruning.CarryOut(cmd.Context()); err != nil {
					return err
				}
			}
			if asJSON {
				return printJSON(cmd, pruning)
			}
			for _, kept := range pruning.Keep {
				fmt.Fprintln(cmd.OutOrStdout(), message.Text(fmt.Sprintf("kept %s: %s", kept.Dir, kept.Why)))
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), verb, message.Count(len(pruning.Remove), "run"))
			return err
		},
	}
	cmd.Flags().Uint16Var(&days, "days", 14, "spare the runs of the last `N` days")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "remove nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
