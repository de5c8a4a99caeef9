package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"agentbox/launcher/runs"
)

func stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [RUN...]",
		Short: "End runs, keeping their edits and logs",
		RunE: func(cmd *cobra.Command, ids []string) error {
			if len(ids) == 0 {
				ids = []string{""}
			}
			var problems []error
			for _, id := range ids {
				stopped, err := runs.Stop(cmd.Context(), id)
				if problems = append(problems, err); err == nil {
					fmt.Fprintln(cmd.OutOrStdout(), stopped)
				}
			}
			return errors.Join(problems...)
		},
	}
}
