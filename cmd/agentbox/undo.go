package main

import "github.com/spf13/cobra"

func undoCommand() *cobra.Command {
	var only []string
	var redo, force, yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "undo [RUN]",
		Short: "Put files, staged changes and refs back as they were before a run",
		Long: `Put files, staged changes and refs back as they were before a run. What has been
edited since is kept, and the exit status then says so. With no RUN, a second
undo takes the first one back.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Nothing is lost either way, so only a person is asked.
			outcome, err := reviewer(cmd, args, force, yes || !onTerminal()).Undo(cmd.Context(), redo, only)
			if err != nil {
				return err
			}
			return printOutcome(cmd, outcome, asJSON)
		},
	}
	cmd.Flags().StringArrayVar(&only, "only", nil, "undo only the files at or below `PATH`, and move no ref")
	cmd.Flags().BoolVar(&redo, "redo", false, "take an undo back")
	cmd.Flags().BoolVar(&force, "force", false, "overrule later edits, and keep their files aside")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print what was done as JSON")
	return cmd
}
