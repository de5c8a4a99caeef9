package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"agentbox/launcher/message"
)

func discardCommand() *cobra.Command {
	var only []string
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "discard [RUN]",
		Short: "Delete what a run held, without applying it",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			discarded, err := reviewer(cmd, args, false, yes || !onTerminal()).Discard(cmd.Context(), only)
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(cmd, discarded)
			case len(discarded.Paths) == 0:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "run %s holds nothing\n", discarded.Run)
			default:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "discarded %s\n", message.Few(discarded.Paths, 3))
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&only, "only", nil, "discard only the held items at or below `PATH`")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print what was done as JSON")
	return cmd
}
