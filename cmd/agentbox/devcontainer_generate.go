package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"agentbox/devcontainer/generate"
	"agentbox/devcontainer/generate/service"
	"agentbox/launcher"
	"agentbox/profiles"
)

func devcontainerGenerateCommand() *cobra.Command {
	var flags profiles.Flags
	var yes bool
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Write a hardened .devcontainer from the profile, for working in an editor",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			generated, err := launcher.GenerateDevcontainer(cmd.Context(), flags)
			if err != nil {
				return err
			}
			if names := generated.InTheWay(generated.Workspace); len(names) > 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "This takes the place of", strings.Join(names, ", "))
				if err := confirm(cmd, yes, "Go on?"); err != nil {
					return err
				}
			}
			if err := errors.Join(generated.Write(generated.Workspace), generate.Supply()); err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			fmt.Fprintln(out, "Wrote .devcontainer. Open it in your editor, or with `devcontainer up --workspace-folder .`")
			if len(generated.LeftOut) > 0 {
				fmt.Fprintln(out, "It goes without:", strings.Join(generated.LeftOut, "; "))
			}
			fmt.Fprintln(out, "An editor may forward your SSH agent and git credentials into it, whatever these files say.")
			return nil
		},
	}
	addProfileFlags(cmd, &flags)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "replace existing files without being asked")
	return cmd
}

// The generated files call the commands below.

func devcontainerServeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve POLICY_DIRECTORY [COMMAND...]", Hidden: true, Args: cobra.MinimumNArgs(1), DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return service.Serve(cmd.Context(), args[0], cmd.OutOrStdout())
			}
			return service.Review(cmd.Context(), args[1], func() error {
				root := rootCommand()
				root.SetArgs(args[1:])
				return root.Execute()
			})
		},
	}
}

func devcontainerSupplyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "supply", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return generate.Supply() },
	}
}

// devcontainerGatewayCommand serves the files that release 0.1.0 generated, which have no replica.
func devcontainerGatewayCommand() *cobra.Command {
	return &cobra.Command{
		Use: "gateway EGRESS", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dirs, err := profiles.UserDirs()
			if err != nil {
				return err
			}
			return generate.ServeGateway(args[0], dirs, cmd.OutOrStdout())
		},
	}
}
