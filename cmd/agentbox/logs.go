package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"agentbox/launcher/gateway"
	"agentbox/launcher/runs"
)

func logsCommand() *cobra.Command {
	var network, follow, asJSON bool
	cmd := &cobra.Command{
		Use:   "logs [RUN]",
		Short: "Show what an unattended run printed, or each decision of a run's gateway",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !network {
				return runs.PrintOutput(cmd.Context(), runArgument(args), follow, os.Stdout, os.Stderr)
			}
			return runs.NetworkLog(cmd.Context(), runArgument(args), follow, func(event gateway.Event) {
				if asJSON {
					_ = printIndented(cmd, event, "")
				} else {
					fmt.Fprintln(cmd.OutOrStdout(), event)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&network, "network", false, "show what the gateway allowed and blocked")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the run ends")
	cmd.Flags().BoolVar(&asJSON, "json", false, "with --network, print one JSON object a line")
	return cmd
}
