package main

import (
	"github.com/spf13/cobra"

	"agentbox/launcher/console"
	"agentbox/launcher/record"
	"agentbox/launcher/runs"
)

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [RUN] [--] [command [args...]]",
		Short: "Run a shell, or a command, in a running box",
		RunE: func(cmd *cobra.Command, args []string) error {
			var id string
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 && (record.IsID(args[0]) || len(args) > 1 && args[1] == "--") {
				id, args = args[0], args[1:]
			}
			if len(args) > 0 && args[0] == "--" {
				args = args[1:]
			}
			return withStatus(runs.Exec(cmd.Context(), id, args, console.Standard()))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
