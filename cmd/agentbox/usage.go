package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// useShortBoolUsage makes the help of every command show a boolean flag as --json, not --json[=true|false].
func useShortBoolUsage(root *cobra.Command) {
	printUsage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		shortenBoolUsage(cmd)
		return printUsage(cmd)
	})
}

// shortenBoolUsage hides the IsBoolFlag method, from which pflag derives the suffix.
func shortenBoolUsage(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "bool" {
			flag.Value = struct{ pflag.Value }{flag.Value}
		}
	})
}
