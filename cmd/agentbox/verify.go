package main

import (
	"os"

	"github.com/spf13/cobra"

	"agentbox/launcher"
	"agentbox/launcher/console"
)

func verifyCommand() *cobra.Command {
	options := launcher.Options{Console: console.Console{Err: os.Stderr}}
	var asJSON, checkpoint bool
	cmd := &cobra.Command{
		Use:   "verify [flags]",
		Short: "Start a box as run would, and try each promise from inside",
		Long: `Start a box as run would, and try each promise from inside, against canaries and
listeners made for the purpose. The status is 0 if every probe holds, and 1 if not.
With --engine host, grade the container that agentbox is in.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.DropJournal = !checkpoint
			report, err := launcher.Verify(cmd.Context(), options)
			if err != nil {
				return err
			}
			return printFindings(cmd, report, asJSON, report.OK)
		},
	}
	addProfileFlags(cmd, &options.Flags)
	cmd.Flags().BoolVar(&options.Bypass, "bypass", false, "plan the box as for a run with the prompts off")
	cmd.Flags().BoolVar(&options.Copy, "copy", false, "plan the box as for a run on a copy of the workspace")
	cmd.Flags().BoolVar(&checkpoint, "checkpoint", true, "keep what undo needs, as a run does")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the probes as JSON")
	// These have no bearing on the boundary. They are taken so that any line of run can be verified.
	ofRun := runCommand().Flags()
	for _, name := range []string{"mode", "prompt", "worktree", "worktree-from", "worktree-end", "detach", "quiet"} {
		flag := ofRun.Lookup(name)
		flag.Hidden = true
		cmd.Flags().AddFlag(flag)
	}
	return cmd
}
