package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"agentbox/launcher/message"
	"agentbox/launcher/workspace/review"
)

// printJSON is the output of every --json flag.
func printJSON(cmd *cobra.Command, value any) error { return printIndented(cmd, value, "  ") }

func printIndented(cmd *cobra.Command, value any, indent string) error {
	text, err := message.JSON(value, indent)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(text)
	}
	return err
}

// printFindings ends a command that examines something: status 1 unless all is well.
func printFindings(cmd *cobra.Command, findings fmt.Stringer, asJSON, well bool) error {
	var err error
	if asJSON {
		err = printJSON(cmd, findings)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), findings)
	}
	if err == nil && !well {
		return exitStatus(1)
	}
	return err
}

// printOutcome fails if the undo or the apply had to leave something as it was.
func printOutcome(cmd *cobra.Command, outcome review.Outcome, asJSON bool) error {
	if asJSON {
		return cmp.Or(printJSON(cmd, outcome), outcome.Err())
	}
	for _, line := range outcome.Lines() {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), line); err != nil {
			return err
		}
	}
	return outcome.Err()
}
