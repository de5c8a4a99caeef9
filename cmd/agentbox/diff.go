package main

import "github.com/spf13/cobra"

func diffCommand() *cobra.Command {
	var asJSON, listOnly bool
	cmd := &cobra.Command{
		Use:   "diff [RUN]",
		Short: "Show the files, refs and held items that a run changed, or has so far",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run, _, err := reviewer(cmd, args, false, false).Open(cmd.Context())
			if err != nil {
				return err
			}
			defer run.Close()
			if asJSON {
				return printJSON(cmd, run)
			}
			if err := run.WriteList(cmd.OutOrStdout()); err != nil || listOnly {
				return err
			}
			return run.WritePatch(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&listOnly, "stat", false, "list what changed, without the lines")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the list as JSON")
	return cmd
}
