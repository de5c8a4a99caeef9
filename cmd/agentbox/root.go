package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"agentbox/launcher/message"
	"agentbox/launcher/version"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "agentbox",
		Short: "Run coding agents with their prompts off, inside a real boundary",
		Example: `  agentbox login claude                            # once, or export ANTHROPIC_API_KEY
  agentbox run --bypass -p "fix the failing test"  # in a project's folder
  agentbox diff                                    # read what it did
  agentbox undo                                    # take that back
  agentbox run -- npm test                         # any command works too`,
		Version:       version.Current(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          refuseUnknownCommand,
		RunE:          showHelp,

		SuggestionsMinimumDistance: 2,
	}
	useShortBoolUsage(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return message.WithFix(err, "see `%s --help`", cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Start a box", runCommand(), loginCommand())
	group("Review a run", diffCommand(), applyCommand(), discardCommand(), undoCommand(), reportCommand(), logsCommand(), pruneCommand())
	group("Reach a running box", psCommand(), attachCommand(), execCommand(), allowCommand(), stopCommand())
	group("Set up", initCommand(), trustCommand(), profileCommand(), guardCommand(), imageCommand(), devcontainerCommand())
	group("Check", doctorCommand(), verifyCommand(), boundaryCommand())
	root.AddCommand(hookCommand(), settleCommand())
	return root
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	fix := "to run a program in a box, put `agentbox run` before it"
	if similar := root.SuggestionsFor(args[0]); len(similar) > 0 {
		fix = "did you mean `agentbox " + similar[0] + "`? If not: " + fix
	}
	return message.WithFix(fmt.Errorf("unknown command %q", args[0]), "%s", fix)
}

// parentCommand shows its help, and refuses a word that is none of its commands.
func parentCommand(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(commands...)
	return cmd
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }
