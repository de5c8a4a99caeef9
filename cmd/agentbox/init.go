package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"agentbox/profiles"
)

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a short .agentbox.yaml that fits this project",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := profiles.WriteStarter(".")
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "Wrote", path)
			}
			return err
		},
	}
}
