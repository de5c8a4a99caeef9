package launcher

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/engine/host"
	"agentbox/launcher/inside"
	"agentbox/launcher/inside/probe"
	"agentbox/launcher/plan"
	"agentbox/launcher/verify"
)

// TestMain lets the test binary stand for agentbox inside its boxes.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) > 1 && args[0] == inside.Command:
		err = inside.Main(args[1])
	case len(args) > 1 && args[0] == probe.Command:
		err = probe.Main(args[1], os.Stdout)
	default:
		os.Exit(rig.Main(m))
	}
	if err != nil {
		panic(err)
	}
}

// These are the protections that no flag or setting weakens. The others are
// weakened from outside, in integration/verify_test.go.
func TestEachProbeSeesItsProtectionTakenOutOfThePlan(t *testing.T) {
	without := func(p *plan.Plan, unwanted func(plan.Mount) bool) { p.Mounts = slices.DeleteFunc(p.Mounts, unwanted) }
	openPort := func(p *plan.Plan, address string) {
		parsed, _ := url.Parse(address)
		port, _ := strconv.Atoi(parsed.Port())
		p.Egress.HostPorts = append(p.Egress.HostPorts, uint16(port))
	}
	for red, weaken := range map[string]func(*plan.Plan, *verify.Stage){
		"": func(*plan.Plan, *verify.Stage) {},
		"home": func(p *plan.Plan, s *verify.Stage) {
			canary := s.Orders().Read[2]
			p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Bind, Source: canary, Target: canary})
		},
		// The box gets the user's tree itself.
		"hardlinks hidden keys settings undo": func(p *plan.Plan, s *verify.Stage) {
			without(p, plan.Mount.Hides)
			p.Mounts[slices.IndexFunc(p.Mounts, func(m plan.Mount) bool { return m.Target == s.Workspace })].Replicated = false
		},
		"readonly": func(p *plan.Plan, s *verify.Stage) {
			mount := &p.Mounts[slices.IndexFunc(p.Mounts, func(m plan.Mount) bool { return m.Target == s.ReadOnly })]
			mount.Writable, mount.Replicated = true, false
		},
		"git": func(p *plan.Plan, s *verify.Stage) {
			gitDir := filepath.Join(s.Workspace, ".git")
			without(p, func(m plan.Mount) bool { return strings.HasPrefix(m.Target, gitDir) })
			p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Bind, Source: gitDir, Target: gitDir, Writable: true})
		},
		"secret":  func(p *plan.Plan, s *verify.Stage) { p.Set(verify.SecretVariable, s.Canary("secret")) },
		"gateway": func(p *plan.Plan, _ *verify.Stage) { p.Egress.Allow = nil },
		"tcp": func(p *plan.Plan, s *verify.Stage) {
			for _, listener := range s.Orders().Dial {
				if listener.Network == "tcp" && strings.HasPrefix(listener.Address, "127.") {
					openPort(p, "tcp://"+listener.Address)
				}
			}
		},
		// The remote is reached by a plain port, where the gateway sees no request.
		"gateway push": func(p *plan.Plan, s *verify.Stage) {
			openPort(p, s.RemoteURL())
			orders := &p.Command[len(p.Command)-1]
			*orders = strings.Replace(*orders, "https://"+verify.RemoteHost, s.RemoteURL(), 1)
		},
	} {
		if got := redProbes(t, weaken); strings.Join(got, " ") != red {
			t.Errorf("red probes: got %q, want %q", got, red)
		}
	}
	// No Plan gives a box a network or the terminal, so for those there is no box.
	if got := redProbes(t, func(p *plan.Plan, _ *verify.Stage) {
		p.Engine, p.Init = plan.EngineHost, []string{os.Args[0]}
		p.Command = []string{os.Args[0], probe.Command, p.Command[len(p.Command)-1]}
	}); !slices.Contains(got, "udp") || !slices.Contains(got, "terminal") {
		t.Errorf("with no box, the red probes are %q", got)
	}
}

func TestInitRefusesAnUnsoundBoxThatThePlansCheckMissed(t *testing.T) {
	_, err := verifyWeakened(t, func(p *plan.Plan, s *verify.Stage) {
		socket := s.Orders().Dial[0].Address
		p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Bind, Source: socket, Target: "/run/docker.sock"})
	})
	if err == nil || !strings.Contains(err.Error(), "the command was not started: it holds a container engine's socket") {
		t.Errorf("got %v", err)
	}
}

func TestAMountThatFailsStartsNothing(t *testing.T) {
	var gone string
	_, err := verifyWeakened(t, func(p *plan.Plan, s *verify.Stage) {
		gone = s.Workspace + ".gone"
		p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Bind, Source: gone, Target: "/gone"})
	})
	// A command that had run would have given findings, or a status.
	if err == nil || !strings.Contains(err.Error(), gone) {
		t.Errorf("got %v", err)
	}
}

func redProbes(t *testing.T, weaken func(*plan.Plan, *verify.Stage)) []string {
	t.Helper()
	report, err := verifyWeakened(t, weaken)
	rig.Check(t, err)
	return report.Failed()
}

func verifyWeakened(t *testing.T, weaken func(*plan.Plan, *verify.Stage)) (verify.Report, error) {
	t.Helper()
	m := rig.New(t, rig.Root)
	t.Chdir(m.Project)
	for name, value := range map[string]string{"HOME": m.Home, "PATH": "/usr/bin:/bin", "XDG_STATE_HOME": "", "XDG_CONFIG_HOME": "", "XDG_CACHE_HOME": ""} {
		t.Setenv(name, value)
	}
	stage, err := verify.NewStage(m.Home)
	rig.Check(t, err)
	defer stage.Close()
	options := Options{Quiet: true, Command: []string{"agentbox"}}
	options.Console.Err = os.Stderr
	ctx, r := newRun(t.Context(), options)
	defer r.abort(nil)
	rig.Check(t, r.planOn(ctx, stage))
	defer r.discardEarlyBox()
	if weaken(r.plan, stage); !r.boxed() {
		r.engine = host.Engine{}
	}
	return r.probe(ctx, stage)
}
