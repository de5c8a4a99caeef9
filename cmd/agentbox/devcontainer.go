package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"agentbox/devcontainer/manage"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

func devcontainerCommand() *cobra.Command {
	return parentCommand("devcontainer", "Read this project's dev container, or write a hardened one",
		devcontainerReadCommand(), devcontainerLockCommand(), devcontainerResetCommand(),
		devcontainerGenerateCommand(), devcontainerSupplyCommand(), devcontainerGatewayCommand(), devcontainerServeCommand())
}

// onDevcontainer is a command that acts on the project's dev container.
func onDevcontainer(use, short string, act func(*cobra.Command, manage.Devcontainer) error) *cobra.Command {
	var flags profiles.Flags
	var config string
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opened, err := manage.Open(flags, config)
			if err != nil {
				return err
			}
			return act(cmd, opened)
		},
	}
	addProfileFlag(cmd, &flags)
	cmd.Flags().Var(word{&config}, "config", "of several dev containers, the one in .devcontainer/`NAME`")
	return cmd
}

func devcontainerReadCommand() *cobra.Command {
	var asJSON bool
	cmd := onDevcontainer("read", "Show what the dev container asks for that a box goes without", func(cmd *cobra.Command, d manage.Devcontainer) error {
		reading := d.Read()
		if reading.Problem != nil {
			fmt.Fprint(cmd.ErrOrStderr(), message.Error(fmt.Errorf("it cannot be run as it is: %w", reading.Problem)))
		}
		if asJSON {
			return printJSON(cmd, reading)
		}
		reading.Print(cmd.OutOrStdout(), d.Name)
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the configuration and what is dropped, as JSON")
	return cmd
}

func devcontainerLockCommand() *cobra.Command {
	return onDevcontainer("lock", "Pin the Features to their digests in devcontainer-lock.json", func(cmd *cobra.Command, d manage.Devcontainer) error {
		name, err := d.Lock(cmd.Context())
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), "Wrote", message.Text(name))
		}
		return err
	})
}

func devcontainerResetCommand() *cobra.Command {
	return onDevcontainer("reset", "Build again at the next run, and run the create-time commands again", func(cmd *cobra.Command, d manage.Devcontainer) error {
		return d.Reset(cmd.Context())
	})
}
