// Package actions finds the GitHub Actions in a checkout.
package actions

import (
	"io/fs"
	"os"
	"path"
	"slices"

	"gopkg.in/yaml.v3"

	"agentbox/launcher/fspath"
)

func listMetadataFiles() []string { return []string{"action.yml", "action.yaml"} }

// FindPatterns returns globs, relative to root, for the files of each Action that has a metadata file,
// and for each symbolic link to such an Action.
func FindPatterns(root fs.FS) (patterns []string) {
	// The runner cannot use a directory that its user cannot read, so errors are skipped.
	_ = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink && isLinkToAction(root, name):
			patterns = append(patterns, fspath.EscapeGlob(name))
		case !slices.Contains(listMetadataFiles(), entry.Name()):
		case path.Dir(name) == ".":
			patterns = append(patterns, listEntryPointPatterns(root, name)...)
		default:
			patterns = append(patterns, fspath.EscapeGlob(path.Dir(name)))
			return fs.SkipDir
		}
		return nil
	})
	return patterns
}

// isLinkToAction excludes a link to root itself, because protecting a link also protects its target.
func isLinkToAction(root fs.FS, link string) bool {
	target, targetErr := fs.Stat(root, link)
	top, topErr := fs.Stat(root, ".")
	return targetErr == nil && topErr == nil && !os.SameFile(target, top) && slices.ContainsFunc(listMetadataFiles(), func(file string) bool {
		_, err := fs.Stat(root, path.Join(link, file))
		return err == nil
	})
}

// listEntryPointPatterns covers an Action at the top of a root, where protecting its directory would leave the agent nothing to edit.
func listEntryPointPatterns(root fs.FS, metadataFile string) []string {
	patterns := listMetadataFiles()
	if info, err := fs.Stat(root, metadataFile); err != nil || !info.Mode().IsRegular() {
		return patterns
	}
	var metadata struct {
		Runs struct{ Pre, Main, Post, Image string }
	}
	text, _ := fs.ReadFile(root, metadataFile)
	_ = yaml.Unmarshal(text, &metadata) // The runner rejects an invalid file.
	for _, file := range []string{metadata.Runs.Pre, metadata.Runs.Main, metadata.Runs.Post, metadata.Runs.Image} {
		if file = path.Clean(file); file != "." && fs.ValidPath(file) {
			patterns = append(patterns, fspath.EscapeGlob(file))
		}
	}
	return patterns
}
