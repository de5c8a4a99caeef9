package main

// The generators live in a test, so that the binary does not carry their libraries.

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

var (
	update = flag.Bool("update", false, "rewrite the command reference")
	share  = flag.String("share", "", "keep the manual pages and completions in this folder")
)

func TestCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	page := bytes.NewBufferString("# Commands\n\nGenerated from `--help` by `make docs`. [runs.md](runs.md) gives the exit statuses.\n")
	describe(page, rootCommand())
	if *update {
		must(t, os.WriteFile(path, page.Bytes(), 0o644))
	}
	stored, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Equal(stored, page.Bytes()) {
		t.Error("docs/commands.md is out of date: run `make docs`")
	}
}

func describe(page io.Writer, command *cobra.Command) {
	if command.Runnable() {
		shortenBoolUsage(command)
		usage := strings.Join([]string{command.UseLine() + "\n", command.LocalFlags().FlagUsages()}, "\n")
		fmt.Fprintf(page, "\n## %s\n\n%s.\n\n```text\n%s\n```\n", command.CommandPath(),
			strings.TrimRight(cmp.Or(command.Long, command.Short), ".\n"), strings.TrimSpace(usage))
		if command.HasExample() {
			fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimSpace(command.Example), "\n  ", "\n"))
		}
	}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			describe(page, child)
		}
	}
}

func TestManualPagesAndCompletions(t *testing.T) {
	folder := cmp.Or(*share, t.TempDir())
	place := func(name string) string {
		path := filepath.Join(folder, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		return path
	}
	root := rootCommand()
	root.DisableAutoGenTag = true
	page := place("man/man1/agentbox-run.1")
	must(t, doc.GenManTree(root, &doc.GenManHeader{Source: "agentbox", Manual: "agentbox manual"}, filepath.Dir(page)))
	must(t, root.GenBashCompletionFileV2(place("bash-completion/completions/agentbox"), true))
	must(t, root.GenZshCompletionFile(place("zsh/site-functions/_agentbox")))
	must(t, root.GenFishCompletionFile(place("fish/vendor_completions.d/agentbox.fish"), true))

	text, err := os.ReadFile(page)
	must(t, err)
	if !bytes.Contains(text, []byte("--bypass")) {
		t.Errorf("the page of run lacks --bypass:\n%s", text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
