package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"agentbox/integration/rig"
)

// growth is one way in which input gets larger.
type growth struct {
	of    string
	small int
	// make builds a machine's input of size n. Shell lines get that size as $N.
	make func(b *testing.B, m *rig.Machine, n int)
	// round is shell lines that must succeed, and leave the machine fit for the next round.
	// What follows " # " names a line's row. A line with no name is not timed.
	round string
}

// numbered repeats format n times, with the count for its %d.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func byShell(script string) func(*testing.B, *rig.Machine, int) {
	return func(_ *testing.B, m *rig.Machine, _ int) { m.Sh("set -e; " + script).OK() }
}

const (
	reviewLines = `
		agentbox diff # diff
		agentbox report # report
		agentbox report --html # report --html
		agentbox undo # undo`
	configLines = `
		agentbox trust --revoke
		agentbox trust --yes # trust
		agentbox profile show # profile show
		agentbox profile check # profile check
		agentbox doctor # doctor
		agentbox run true # run`
	guardLines = `
		agentbox guard check "$(cat ~/line)" # guard check
		agentbox hook claude <~/call # hook`
)

func writeCall(m *rig.Machine, line string) {
	m.Write("~/line", line)
	m.Write("~/call", hookInput(m.Project, "default", line))
}

func growths() []growth {
	return []growth{{
		of: "files", small: 200,
		make: byShell(`mkdir flat; seq $((N / 20)) | sed 's,^,deep/,' | xargs mkdir -p
			for i in $(seq $((N / 2))); do echo $i >flat/$i; echo $i >deep/$((i % (N / 20) + 1))/$i; done; git add .; git commit -qm Files`),
		round: `
			agentbox init # init
			rm .agentbox.yaml
			agentbox run true # run
			agentbox verify # verify
			agentbox run --bypass sh -c 'for f in flat/*; do echo more >>$f; done; git commit -qam More' # run that commits half` + reviewLines + `
			agentbox run --copy --bypass sh -c 'for f in flat/*; do echo more >>$f; done' # run --copy
			agentbox apply --yes # apply
			agentbox undo`,
	}, {
		of: "lines in a file", small: 5_000,
		make: byShell(`seq $N >numbers`),
		round: `
			agentbox run --bypass sh -c 'sed -i 0~3s/^/x/ numbers; cat numbers'
			agentbox logs # logs` + reviewLines,
	}, {
		of: "held files", small: 20,
		make: byShell(`seq $N | xargs mkdir`),
		round: `
			agentbox run --bypass sh -c 'for d in */; do echo true >$d.envrc; done' # run
			agentbox diff # diff
			agentbox apply --yes # apply
			rm */.envrc`,
	}, {
		of: "refs", small: 100,
		make: byShell(`seq $N | sed 's,.*,create refs/heads/old/& HEAD,' | git update-ref --stdin`),
		round: `
			agentbox run true # run
			agentbox run --bypass sh -c "git commit -qm New --allow-empty; seq $N | sed 's,.*,update refs/heads/old/& HEAD,' | git update-ref --stdin" # run that moves them` + reviewLines,
	}, {
		of: "allowed hosts", small: 500,
		make: func(_ *testing.B, m *rig.Machine, n int) {
			m.Write(".agentbox.yaml", "network:\n  allow:\n"+numbered(n, "  - host%d.test\n")+"  deny:\n"+numbered(n/10, "  - denied%d.test\n"))
		},
		round: configLines + `
			agentbox verify # verify`,
	}, {
		of: "blocked hosts", small: 50,
		make: byShell(`seq $N | sed 's/.*/host&.test/' >hosts`),
		round: `
			agentbox run getent ahosts $(cat hosts) # run
			agentbox logs --network # logs --network
			agentbox report # report`,
	}, {
		of: "rules", small: 500,
		make: func(_ *testing.B, m *rig.Machine, n int) {
			m.Write(".agentbox.yaml", "permissions:\n  deny:\n"+numbered(n/4, "  - Bash(tool%d apply *)\n  - Read(secret%[1]d/**)\n")+
				"  allow:\n"+numbered(n/2, "  - Bash(tool%d plan *)\n"))
			writeCall(m, "cat README.md | grep project && make test")
		},
		round: configLines + guardLines,
	}, {
		of: "commands in a line", small: 200,
		make: func(_ *testing.B, m *rig.Machine, n int) {
			writeCall(m, numbered(n/2, "v%d=out; rm -rf build/$v%[1]d && ")+"true")
		},
		round: guardLines,
	}, {
		of: "mounts", small: 60,
		make: func(_ *testing.B, m *rig.Machine, n int) {
			m.Sh(`for i in $(seq 0 $((N / 3 - 1))); do mkdir -p ~/root$i app$i/.vscode; echo A=1 >app$i/.env; done`).OK()
			m.Write(".agentbox.yaml", "readableRoots:\n"+numbered(n/3, "- ~/root%d\n"))
		},
		round: configLines + `
			agentbox verify # verify
			agentbox run --detach sleep 600
			agentbox exec agentbox boundary # boundary
			agentbox stop`,
	}, {
		of: "past runs", small: 50,
		make: byShell(`agentbox run --bypass touch new; cp -a ~/.local/state/agentbox/runs/* ~/model`),
		round: `
			cd ~/.local/state/agentbox/runs; runs=$(seq -f 200101-000000-%g $N); mkdir $runs; for f in ~/model/*.json; do tee $(printf "%s/${f##*/} " $runs) <$f; done
			agentbox run --bypass true # run
			agentbox ps # ps
			agentbox ps --all # ps --all
			agentbox report # report
			agentbox prune --days 0 --yes # prune`,
	}, {
		of: "images", small: 4,
		make: func(b *testing.B, m *rig.Machine, n int) {
			registry := newImageRegistry(b)
			m.Host("registry.test").HTTPS(registry)
			for i := range n {
				registry.push(strconv.Itoa(i), saying(strconv.Itoa(i)))
				m.Agentbox("image", "pull", "--engine", "native", fmt.Sprint("registry.test/app:", i)).OK()
			}
		},
		round: `agentbox image list # image list`,
	}, {
		of: "dev container settings", small: 600,
		make: func(_ *testing.B, m *rig.Machine, n int) {
			m.Write(".devcontainer.json", fmt.Sprintf(`{"image": "app", "mounts": [%s], "containerEnv": {%s}, "runArgs": [%s]}`,
				numbered(n/3, `"type=bind,source=/data/%d,target=/data/%[1]d",`), numbered(n/3, `"V%d": "${localEnv:V%[1]d}",`), numbered(n/3, `"--device=/dev/d%d",`)))
		},
		round: `agentbox devcontainer read # devcontainer read`,
	}}
}

// Each row is a command's time on ten times the input, over its time on the input. Linear growth stays below 10.
// A time is the least of its rounds.
func BenchmarkCommandsOnTenTimesTheInput(b *testing.B) {
	const rounds = 3
	for _, g := range growths() {
		b.Run(g.of, func(b *testing.B) {
			var machines []*rig.Machine
			for _, n := range []int{g.small, 10 * g.small} {
				m := rig.New(b)
				m.InitGit()
				m.Env["N"] = strconv.Itoa(n)
				g.make(b, m, n)
				machines = append(machines, m)
			}
			lines := strings.Split(strings.TrimSpace(g.round), "\n")
			times := make([][2][]float64, len(lines))
			for range rounds {
				for i, line := range lines {
					for size, m := range machines {
						start := time.Now()
						m.Sh(line).OK()
						times[i][size] = append(times[i][size], time.Since(start).Seconds()*1000)
					}
				}
			}
			for i, line := range lines {
				if _, name, timed := strings.Cut(line, " # "); timed {
					figure := rig.Figure{Name: fmt.Sprintf("%s, %d %s", name, 10*g.small, g.of), Peer: "a tenth", Target: 10}
					rig.Report(b, figure, slices.Min(times[i][1]), slices.Min(times[i][0]), "ms")
				}
			}
		})
	}
}
