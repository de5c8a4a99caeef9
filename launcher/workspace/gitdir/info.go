package gitdir

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/workspace/gitdir/gitconfig"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

const (
	sparseFile  = "info/sparse-checkout"
	excludeFile = "info/exclude"
	// temporaryFilePattern matches the files that the synchronizer is still writing.
	temporaryFilePattern = ".agentbox-tmp-*"
)

func (m *member) copyInfo(files skeleton, index *gitindex.Index) {
	common := hostFiles(m.repo.CommonDir)
	hostFile := func(dir hostFiles, name string) []byte {
		text, _ := readFile(dir, name, maxTextBytes)
		return text
	}
	m.hostExcludes = withoutComments([][]byte{m.repo.userFile("excludesfile", "ignore"), hostFile(common, excludeFile)})
	for name, parts := range map[string][][]byte{
		"shallow":         {hostFile(common, "shallow")},
		"info/attributes": {m.repo.userFile("attributesfile", "attributes"), hostFile(common, "info/attributes")},
		// Stand-ins for hidden files must never be added, wherever their folder is moved to.
		excludeFile: {m.hostExcludes, []byte(temporaryFilePattern), patterns("", m.hidden), patterns("**", m.hiddenNames)},
	} {
		if text := withoutComments(parts); len(text) > 0 {
			files[name] = text
		}
	}
	// What the box cannot see lies outside a sparse checkout, so git neither commits nor writes it.
	tracked := slices.DeleteFunc(slices.Clone(m.hidden), func(path string) bool { return len(index.Under(path)) == 0 })
	switch {
	case m.Shown != nil:
		files[sparseFile] = patterns("", m.Shown)
	case m.repo.config.Bool("core", "sparsecheckout"):
		files[sparseFile] = withoutComments([][]byte{hostFile(hostFiles(m.repo.GitDir), sparseFile)})
	}
	if len(tracked) > 0 && files[sparseFile] == nil {
		files[sparseFile] = []byte("/*\n")
	}
	if len(tracked) > 0 {
		files[sparseFile] = append(files[sparseFile], patterns("!", m.hidden)...)
	} else if files[sparseFile] == nil {
		delete(files, sparseFile)
	}
}

// userFile reads the global ignore or attributes file. A repository's own
// config may name only one in its working tree, or it could bring any file into a box.
func (r *Repo) userFile(key, standard string) []byte {
	path := gitconfig.ExpandPath(r.config.Get("core", "", key))
	switch {
	case path == "":
		path = gitconfig.UserFile(standard)
	case path != gitconfig.ExpandPath(r.user.Get("core", "", key)) || !filepath.IsAbs(path):
		return nil
	}
	text, _ := os.ReadFile(path)
	return text
}

func withoutComments(texts [][]byte) []byte {
	var kept []byte
	for _, text := range texts {
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
			if line = strings.TrimSuffix(line, "\n"); line != "" && line[0] != '#' {
				kept = append(append(kept, line...), '\n')
			}
		}
	}
	return kept
}

// patterns gives each path a line in the syntax of gitignore(5).
func patterns(prefix string, paths []string) []byte {
	var text []byte
	for _, path := range paths {
		text = append(text, prefix+"/"...)
		for _, c := range []byte(path) {
			switch c {
			case '\n', '\r':
				c = '?'
			case '\\', '*', '?', '[', ' ':
				text = append(text, '\\')
			}
			text = append(text, c)
		}
		text = append(text, '\n')
	}
	return text
}
