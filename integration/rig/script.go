package rig

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
)

// RunScripts runs each txtar transcript that matches pattern in a parallel subtest, on a
// machine of its own for each engine in its "# engines:" line. docs/testing.md lists the commands.
func RunScripts(t *testing.T, pattern string) {
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("no script matches %s (error: %v)", pattern, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(path)
			Check(t, err)
			Check(t, validateScript(archive))
			engines, err := parseEngines(archive)
			Check(t, err)
			for _, engine := range engines {
				subtest(t, string(engine), func(t *testing.T, m *Machine) { runScript(inlineT{t}, m, path) }, engine)
			}
		})
	}
}

var (
	enginesLine = regexp.MustCompile(`(?m)^# engines:(.*)$`)
	// These commands of testscript act as root and outside the machine, or bypass Need.
	unsupportedCommand = regexp.MustCompile(`(?m)^\s*(?:\[\S+\]\s+)*(?:!\s+)?(exec|stdin|ttyin|ttyout|wait|kill|cp|mv|mkdir|symlink|chmod|rm|skip)(?:\s|$)`)
)

func validateScript(archive *txtar.Archive) error {
	if match := unsupportedCommand.FindSubmatch(archive.Comment); match != nil {
		return fmt.Errorf("testscript's %s command does not run on the machine; docs/testing.md lists the commands that do", match[1])
	}
	for _, file := range archive.Files {
		if !filepath.IsLocal(file.Name) {
			return fmt.Errorf("file name %s is not a relative path below $WORK", file.Name)
		}
	}
	return nil
}

func parseEngines(archive *txtar.Archive) (engines []Engine, err error) {
	match := enginesLine.FindSubmatch(archive.Comment)
	if match == nil {
		return []Engine{Native}, nil
	}
	for name := range strings.SplitSeq(strings.TrimSpace(string(match[1])), " ") {
		if Engine(name) != Native && Engine(name) != Docker {
			return nil, fmt.Errorf("engine %q is neither %s nor %s", name, Native, Docker)
		}
		engines = append(engines, Engine(name))
	}
	return engines, nil
}

func runScript(t testscript.T, m *Machine, path string) {
	s := &script{machine: m, processes: map[string]*Process{}}
	testscript.RunT(t, testscript.Params{
		Files:              []string{path},
		RequireUniqueNames: true,
		Setup:              s.setUp,
		Cmds:               s.commands(),
		Condition: func(name string) (bool, error) {
			if Engine(name) != Native && Engine(name) != Docker {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return Engine(name) == m.Engine, nil
		},
	})
}

// setUp starts the script in the project, and copies the archive's project/, home/ and etc/ to the machine.
func (s *script) setUp(env *testscript.Env) error {
	m := s.machine
	env.Cd = m.Project
	env.Setenv("HOME", m.Home)
	env.Setenv("PROJECT", m.Project)
	env.Setenv("ENGINE", string(m.Engine))
	destinations := map[string]string{"project": m.Project, "home": m.Home, "etc": "/etc"}
	files := os.DirFS(env.WorkDir)
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		top, rest, _ := strings.Cut(name, "/")
		if err != nil || entry.IsDir() || destinations[top] == "" {
			return err
		}
		content, err := fs.ReadFile(files, name)
		m.Write(filepath.Join(destinations[top], rest), string(content))
		return err
	})
}

// inlineT keeps a script on the goroutine of the test that owns its machine, whose methods call Fatal.
type inlineT struct{ *testing.T }

func (t inlineT) Run(_ string, test func(testscript.T)) { test(t) }
func (inlineT) Parallel()                               {}
func (inlineT) Verbose() bool                           { return testing.Verbose() }
