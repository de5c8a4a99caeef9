package main

import (
	"github.com/spf13/cobra"

	"agentbox/launcher/console"
	"agentbox/launcher/runs"
)

func attachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach [RUN]",
		Short: "Watch a detached run, or type to it, and exit with its status",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withStatus(runs.Attach(cmd.Context(), runArgument(args), console.Standard()))
		},
	}
}
