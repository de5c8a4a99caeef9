package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"agentbox/launcher/guard"
)

func hookCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hook AGENT",
		Short: "Decide on one tool call, as an agent's hook",
		Long: "Decide on one tool call of claude, codex, gemini or opencode, given as JSON on stdin.\n" +
			"The status is 2, with a reason on stderr, to block the call, and 0 otherwise.",
		// A usage error must block too, and cobra's would exit with another status.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			agent := strings.Join(args, " ")
			if agent == "-h" || agent == "--help" {
				return cmd.Help()
			}
			return runHook(agent)
		},
	}
}

func runHook(agent string) error {
	hook := guard.Hook{Agent: guard.Agent(agent), Setting: guard.Surroundings}
	return exitStatus(hook.Run(os.Stdin, os.Stdout, os.Stderr))
}
