package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agentbox/launcher"
	"agentbox/launcher/console"
)

func runCommand() *cobra.Command {
	options := launcher.Options{Console: console.Standard()}
	var checkpoint bool
	cmd := &cobra.Command{
		Use:   "run [flags] [--] [command [args...]]",
		Short: "Run the profile's agent, or a command, in a box",
		Example: `  agentbox run --bypass -p "fix the failing test"
  agentbox run --network off -- go test ./...`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Command = args
			options.DropJournal = !checkpoint
			return withStatus(launcher.Run(cmd.Context(), options))
		},
	}
	addProfileFlags(cmd, &options.Flags)
	set := cmd.Flags()
	set.SetInterspersed(false) // flags after the command's name are the command's
	set.BoolVar(&options.Bypass, "bypass", false, "turn the agent's permission prompts off")
	set.Var(word{&options.Mode}, "mode", "the agent's permission `MODE`: default, acceptEdits, plan, auto, dontAsk or bypassPermissions")
	set.VarP(word{&options.Prompt}, "prompt", "p", "give the agent this `TASK`, and exit when it is done")
	set.Var(word{&options.Worktree.Name}, "worktree", "run on the branch `NAME`, in a working tree of its own")
	set.Var(word{&options.Worktree.From}, "worktree-from", "`WHERE` a new branch starts: head (default), or fresh for the remote's default branch")
	set.Var(word{&options.Worktree.End}, "worktree-end", "`WHAT` becomes of the tree: auto (default; removed if nothing changed), keep or remove")
	set.BoolVar(&options.Copy, "copy", false, "run on a private copy; the project changes only through agentbox apply")
	set.BoolVar(&checkpoint, "checkpoint", true, "keep what diff and undo need after the run")
	set.BoolVarP(&options.Detach, "detach", "d", false, "print the run's id, and leave it running without this terminal")
	set.BoolVar(&options.DryRun, "dry-run", false, "print the Plan as JSON, and start nothing")
	set.BoolVarP(&options.Quiet, "quiet", "q", false, "print no launch line and no summary")
	set.Var(word{&options.Report}, "report", "write the run's report to `FILE` as JSON, however it ends")
	addFailOnFlag(cmd, &options.FailOn)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		findReportFlag(set)
		return withStatus(launcher.Refuse(options, cmd.Root().FlagErrorFunc()(cmd, err)))
	})
	return cmd
}

// findReportFlag reads on past a flag that is unknown or has a bad value.
func findReportFlag(set *pflag.FlagSet) {
	set.ParseErrorsAllowlist.UnknownFlags = true
	_ = set.ParseAll(os.Args[slices.Index(os.Args, "run")+1:], func(flag *pflag.Flag, value string) error {
		if flag.Name == "report" || flag.Name == "dry-run" {
			_ = flag.Value.Set(value)
		}
		return nil
	})
}
