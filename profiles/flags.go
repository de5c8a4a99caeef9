package profiles

import (
	"os"
	"path/filepath"
	"strings"
)

// Flags are the command line's part of a profile. Empty means not given.
type Flags struct {
	Profile, Agent, Engine, Runtime, Image, Network, Timeout         string
	Allow, Writable, Shared, Readable, Hide, Env, Publish, HostPorts []string
}

// readCaller reads what the caller chose for this run, which needs no trust.
func (s *sources) readCaller(flags Flags) {
	if flags.Profile != "" {
		s.selectProfile(flags.Profile, Origin{Layer: LayerFlag, Source: "--profile"})
	} else if choice := os.Getenv("AGENTBOX_PROFILE"); choice != "" {
		s.selectProfile(choice, Origin{Layer: LayerEnvironment, Source: "AGENTBOX_PROFILE"})
	}

	env := s.newLayer(LayerEnvironment, "", s.workspace)
	env.setText("AGENTBOX_WRITABLE", "writableRoots", colonList(os.Getenv("AGENTBOX_WRITABLE"))...)
	env.setText("AGENTBOX_HIDE", "hideRoots", colonList(os.Getenv("AGENTBOX_HIDE"))...)
	env.setText("AGENTBOX_NETWORK", "network", ifGiven(os.Getenv("AGENTBOX_NETWORK"))...)

	line := s.newLayer(LayerFlag, "", s.workspace)
	line.setText("--agent", "agent", ifGiven(flags.Agent)...)
	line.setText("--engine", "engine", ifGiven(flags.Engine)...)
	line.setText("--runtime", "runtime", ifGiven(flags.Runtime)...)
	line.setText("--image", "image", ifGiven(flags.Image)...)
	line.setText("--network", "network", ifGiven(flags.Network)...)
	line.setText("--timeout", "limits.timeout", ifGiven(flags.Timeout)...)
	line.setText("--allow", "network.allow", flags.Allow...)
	line.setText("--writable", "writableRoots", flags.Writable...)
	line.setText("--shared", "sharedRoots", flags.Shared...)
	line.setText("--readable", "readableRoots", flags.Readable...)
	line.setText("--hide", "hideRoots", flags.Hide...)
	line.setText("--env", "env", flags.Env...)
	line.setText("--publish", "network.publish", flags.Publish...)
	line.setText("--host-port", "network.hostPorts", flags.HostPorts...)

	s.caller = append(s.caller, env, line)
}

// selectProfile never takes a bare name for a file, so that no file in the
// project can stand in for a profile.
func (s *sources) selectProfile(choice string, origin Origin) {
	if extension := filepath.Ext(choice); isName(choice) && extension != ".yaml" && extension != ".yml" && extension != ".json" {
		s.caller = append(s.caller, &layer{extends: choice, extendsAt: origin})
		return
	}
	from := paths{home: s.dirs.Home}
	base, rest, err := from.anchor(choice, s.workspace)
	if path := filepath.Join(base, rest); err != nil {
		s.problems = append(s.problems, origin.wrap(err))
	} else if l := s.file(LayerFile, path); l != nil {
		s.caller = append(s.caller, l)
	} else {
		s.problems = append(s.problems, origin.wrap(withFix("there is no file "+oneLine(path), "correct the path, or name a profile from `agentbox profile list`")))
	}
}

func ifGiven(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}

func colonList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ':' })
}
