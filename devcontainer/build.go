package devcontainer

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"agentbox/devcontainer/source"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
)

// DockerfileName is the Dockerfile's name in every context, and so is taken from no project.
const DockerfileName = ".agentbox.Dockerfile"

// Build is a Dockerfile with its inputs.
type Build struct {
	Dockerfile string
	// Context is a folder in the workspace, or "" if the Dockerfile reads none. Ignore is the text of its .dockerignore.
	Context, Ignore string
	Args            map[string]string
	Target          string
}

func (p *Project) loadDockerfile(c config, drop dropper) error {
	for _, option := range c.Build.Options {
		drop("build.options", option, "raw build flags can read and write the host")
	}
	for _, cache := range c.Build.CacheFrom {
		drop("build.cacheFrom", cache, "the image is built from the files that you trusted, not from a cache of someone else's")
	}
	dockerfile, context := c.Build.Dockerfile, c.Build.Context
	if c.DockerFile != "" {
		dockerfile, context = c.DockerFile, c.Context
	}
	dockerfile = fspath.From(p.dir, dockerfile)
	build := &Build{Context: filepath.Dir(dockerfile), Target: c.Build.Target, Args: map[string]string{}}
	if context != "" {
		build.Context = fspath.From(p.dir, context)
	}
	for name, value := range c.Build.Args {
		build.Args[name] = string(value)
	}
	p.Main.Build = build
	return p.readBuild(build, dockerfile, drop)
}

// readBuild confines the context, and reads the Dockerfile unless build has its text.
func (p *Project) readBuild(build *Build, dockerfile string, drop dropper) error {
	context, err := p.Tree.Resolve(build.Context)
	if err != nil {
		drop("build.context", build.Context, err.Error()+", so the Dockerfile's folder stands in")
		context, _ = p.Tree.Resolve(filepath.Dir(dockerfile))
	}
	build.Context = ""
	if build.Dockerfile == "" {
		text, err := p.Tree.Read(dockerfile)
		if err != nil {
			return message.WithFix(err, "name a Dockerfile in the workspace")
		}
		build.Dockerfile = string(text)
	}
	if !readsContext(build.Dockerfile) {
		return nil
	}
	own, ownErr := p.readIfThere(dockerfile + ".dockerignore")
	shared, sharedErr := p.readIfThere(filepath.Join(context, ".dockerignore"))
	build.Context, build.Ignore = context, cmp.Or(string(own), string(shared))
	// A wider context is the project's source, which changes all the time. It counts only when a build is due.
	if fspath.Within(context, filepath.Join(p.Tree.Dir, Folder)) {
		return errors.Join(ownErr, sharedErr, p.Tree.Track(context))
	}
	return errors.Join(ownErr, sharedErr)
}

// readsContext errs on the safe side: a Dockerfile that it misjudges gets no files.
func readsContext(dockerfile string) bool {
	for line := range strings.Lines(strings.ToLower(dockerfile)) {
		words := strings.Fields(strings.TrimPrefix(strings.TrimSpace(line), "onbuild"))
		copies := len(words) > 0 && (words[0] == "copy" || words[0] == "add") && !strings.Contains(line, "--from=")
		if copies || strings.Contains(line, "--mount") {
			return true
		}
	}
	return false
}

// Pack archives the context, and puts each file that it sends on tree's record.
func (b *Build) Pack(archive *tar.Writer, tree *source.Tree) error {
	if b.Context == "" {
		return nil
	}
	patterns, _ := ignorefile.ReadAll(strings.NewReader(b.Ignore)) // only reading can fail
	ignored, err := patternmatcher.New(patterns)
	if err != nil {
		return message.WithFix(fmt.Errorf(".dockerignore: %w", err), "correct that pattern")
	}
	return tree.Pack(archive, source.Selection{Path: b.Context, As: ".", Skip: func(name string, isDir bool) (bool, error) {
		skip, err := ignored.MatchesOrParentMatches(name)
		if skip && isDir && !ignored.Exclusions() {
			err = fs.SkipDir
		}
		return skip || name == ".dockerignore" || name == DockerfileName, err
	}})
}

// Contexts reads every file that a build would be sent now.
func (p *Project) Contexts() (source.Digests, error) {
	tree := p.Tree.Fresh()
	for _, service := range p.Services() {
		if service.Build != nil {
			if err := service.Build.Pack(tar.NewWriter(io.Discard), tree); err != nil {
				return nil, err
			}
		}
	}
	return tree.Digests, nil
}
