package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"agentbox/launcher/doctor"
	"agentbox/profiles"
)

func doctorCommand() *cobra.Command {
	var flags profiles.Flags
	var asJSON, appArmor bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what a run needs of this machine, and say how to fix what is missing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if appArmor {
				_, err := fmt.Fprint(cmd.OutOrStdout(), doctor.AppArmorProfile)
				return err
			}
			dirs, err := profiles.UserDirs()
			if err != nil {
				return err
			}
			report, err := doctor.Examine(cmd.Context(), dirs, flags)
			if err != nil {
				return err
			}
			return printFindings(cmd, report, asJSON, report.OK)
		},
	}
	addProfileFlag(cmd, &flags)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	cmd.Flags().BoolVar(&appArmor, "apparmor", false, "print the AppArmor profile that Ubuntu needs, and check nothing")
	return cmd
}
