package main

import (
	"errors"

	"github.com/spf13/cobra"

	"agentbox/profiles"
)

// addProfileFlags gives a command the flags that shape a box.
func addProfileFlags(cmd *cobra.Command, flags *profiles.Flags) {
	addProfileFlag(cmd, flags)
	set := cmd.Flags()
	set.Var(word{&flags.Agent}, "agent", "the agent to run when no command is given, by `NAME`")
	set.Var(word{&flags.Engine}, "engine", "the `ENGINE` that makes the box: auto, native, docker, kubernetes or host")
	set.Var(word{&flags.Runtime}, "runtime", "an OCI `RUNTIME`, such as runc or crun")
	set.Var(word{&flags.Image}, "image", "the box's `IMAGE`: host, default, devcontainer or a reference")
	set.Var(word{&flags.Network}, "network", "the network's `MODE`: off or allowlist")
	set.Var(word{&flags.Timeout}, "timeout", "end the run after this `DURATION`, such as 30m or 8h")
	set.StringSliceVar(&flags.Allow, "allow", nil, "let the box reach `HOST[:PORT]`, or preset:NAME")
	set.StringArrayVar(&flags.Writable, "writable", nil, "let the box change `PATH`")
	set.StringArrayVar(&flags.Shared, "shared", nil, "mount `PATH` directly, with no hiding, protection or undo")
	set.StringArrayVar(&flags.Readable, "readable", nil, "let the box read `PATH`, and not change it")
	set.StringArrayVar(&flags.Hide, "hide", nil, "hide `PATH`, or a glob, from the box")
	set.StringArrayVarP(&flags.Env, "env", "e", nil, "pass a variable in, or set it: `NAME[=VALUE]`")
	set.StringSliceVar(&flags.Publish, "publish", nil, "show the box's `PORT` on the host's loopback; HOSTPORT:PORT shows it at another port")
	set.StringSliceVar(&flags.HostPorts, "host-port", nil, "show `PORT` of the host's loopback in the box")
}

func addProfileFlag(cmd *cobra.Command, flags *profiles.Flags) {
	cmd.Flags().Var(word{&flags.Profile}, "profile", "start from this profile: `NAME|FILE`")
}

// word is a flag that cannot be empty, so that --profile "$UNSET" does not
// quietly become the default.
type word struct{ text *string }

func (w word) String() string { return *w.text }
func (w word) Type() string   { return "string" }

func (w word) Set(text string) error {
	if text == "" {
		return errors.New("it needs a value")
	}
	*w.text = text
	return nil
}
