package main

import (
	"github.com/spf13/cobra"

	"agentbox/launcher/settle"
)

func settleCommand() *cobra.Command {
	return &cobra.Command{
		Use:    settle.Command + " RUN",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return settle.After(cmd.Context(), args[0]) },
	}
}
