package main

import (
	"github.com/spf13/cobra"

	"agentbox/launcher/boundary"
)

func boundaryCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "boundary",
		Short: "Measure whether this shell is inside a boundary",
		Long:  "Measure whether this shell is inside a boundary. The status is 0 if it is, and 1 if not.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			facts, err := boundary.Measure()
			if err != nil {
				return err
			}
			verdict := boundary.Judge(facts)
			return printFindings(cmd, verdict, asJSON, verdict.Recognised)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the verdict as JSON")
	return cmd
}
