package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"agentbox/integration/rig"
)

const (
	downloadSize = 512 << 20
	eventGap     = 20 * time.Millisecond
)

// speedMachine has speed.test, which passes through, and ruled.test, whose TLS the gateway ends.
func speedMachine(b *testing.B, m *rig.Machine) (ours, srt func(script string) *rig.Cmd) {
	m.UseTools()
	block := make([]byte, 1<<20)
	mux := http.NewServeMux()
	mux.Handle("/", rig.Text("small"))
	mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(downloadSize))
		for range downloadSize / len(block) {
			_, _ = w.Write(block)
		}
	})
	mux.Handle("/page", rig.Text(strings.Repeat("x", 20000)))
	mux.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		for range 50 {
			fmt.Fprintln(w, time.Now().UnixNano())
			_ = http.NewResponseController(w).Flush()
			time.Sleep(eventGap)
		}
	})
	m.Host("speed.test", "ruled.test").HTTP(mux).HTTPS(mux)
	m.Write("~/.srt-settings.json", `{"network": {"allowedDomains": ["speed.test"], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
	const profile = "network: {allow: [speed.test, {host: ruled.test, methods: [GET]}]}"
	// srt starts the command before its proxy listens.
	const awaitProxy = "curl -fs --retry 5 --retry-connrefused -o /dev/null http://speed.test && "
	return func(script string) *rig.Cmd { return boxWith(m, profile, script) },
		func(script string) *rig.Cmd { return m.Command("srt", "-c", awaitProxy+script) }
}

// curlTime is the median time of the transfers in milliseconds, by curl's own clock, which leaves the box's start out.
func curlTime(b *testing.B, box func(string) *rig.Cmd, arguments string) float64 {
	times := strings.Fields(box("curl -fsS -o /dev/null -w '%{time_total} ' " + arguments).OK())
	slices.SortFunc(times, func(x, y string) int { return cmp.Or(len(x)-len(y), strings.Compare(x, y)) }) // all have six decimals
	seconds, err := strconv.ParseFloat(times[len(times)/2], 64)
	rig.Check(b, err)
	return seconds * 1000
}

func BenchmarkGateway(b *testing.B) {
	const plain, secure, fresh = "http://speed.test/large", "--http1.1 https://speed.test/large", "-H 'Connection: close' 'http://speed.test/[1-200]'"
	for _, kind := range []struct {
		name        string
		engine      rig.Engine
		passThrough float64
	}{{"native", rig.Native, 0.25}, {"docker", rig.Docker, 0.5}, {"relayed", rig.Docker, 1}} {
		b.Run(kind.name, func(b *testing.B) {
			m := rig.New(b, kind.engine)
			ours, srt := speedMachine(b, m)
			compare := func(name string, target float64, ourArguments, peerArguments string) {
				rig.CompareTimes(b, rig.Figure{Name: name + ", " + kind.name, Peer: "srt", Target: target, Rounds: 5},
					func() float64 { return curlTime(b, ours, ourArguments) }, func() float64 { return curlTime(b, srt, peerArguments) })
			}
			if kind.name == "relayed" { // as with Docker Desktop: every byte passes through init and the daemon
				m.Env["DOCKER_HOST"] = "tcp://" + forwardTo(b, rig.DockerHost())
				compare("512 MiB over TLS", kind.passThrough, secure, secure)
				compare("request on a new connection", 1, fresh, fresh)
				m.Sh("curl -fsS -o large " + plain).OK()
				piped := m.Sh("docker run --rm -i --log-driver none --network none " + m.Image + " sh -c 'cat >/dev/null' <large")
				rig.CompareTimes(b, rig.Figure{Name: "floor: a file of 512 MiB into docker run -i", Peer: "srt", Target: 1, Rounds: 5},
					func() float64 { return rig.Milliseconds(func() { piped.OK() }) }, func() float64 { return curlTime(b, srt, secure) })
				return
			}
			compare("512 MiB over HTTP", kind.passThrough, plain, plain)
			compare("512 MiB over TLS", kind.passThrough, secure, secure)
			compare("512 MiB over terminated TLS, HTTP/1.1", 0.5, "--http1.1 https://ruled.test/large", secure)
			compare("512 MiB over terminated TLS, HTTP/2", 0.5, "https://ruled.test/large", "https://speed.test/large")
			compare("request on a new connection", 0.5, fresh, fresh)
			if kind.engine == rig.Native {
				ours = m.Sh
				compare("floor: 512 MiB over TLS with no box", kind.passThrough, secure, secure)
			}
		})
	}
}

// holder opens 2,000 connections, downloads on each, and holds them until it reads a line.
const holder = `
import socket, ssl, sys
host, tls = sys.argv[1], ssl.create_default_context()
def used():
    s = tls.wrap_socket(socket.create_connection((host, 443)), server_hostname=host)
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    s.sendall(f"GET /page HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    assert len(s.makefile("rb").read(20000)) == 20000
    return s
used().close()
input("warm")
held = [used() for _ in range(2000)]
input("open")
del held
input("closed")`

func BenchmarkOpenConnections(b *testing.B) {
	for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
		ours, _ := speedMachine(b, rig.New(b, engine))
		for _, c := range [][2]string{{"passed through", "speed.test"}, {"terminated", "ruled.test"}} {
			box := ours("ulimit -n 4096; python3 -uc '" + holder + "' " + c[1]).Start()
			descriptors := func() int {
				open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", box.Pid))
				rig.Check(b, err)
				return len(open)
			}
			box.Stdout.WaitFor("warm")
			before := descriptors()
			box.Send("\n")
			box.Stdout.WaitFor("open")
			name := fmt.Sprintf("2,000 open connections, %s, %s", c[0], engine)
			rig.Report(b, rig.Figure{Name: name, Peer: "budget", Target: 1}, peakMegabytes(b, box.Pid), 150, "MB")
			box.Send("\n")
			rig.WaitUntil(b, "the descriptors to be closed", func() bool { return descriptors() <= before })
			box.Send("\n")
			box.Wait().ExpectStatus(0)
		}
	}
}

func peakMegabytes(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	rig.Check(b, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	kilobytes, err := strconv.ParseFloat(strings.Fields(peak)[0], 64)
	rig.Check(b, err)
	return kilobytes * 1.024 / 1000
}

// eventClient prints the median delay of events that carry the time at which they were sent.
const eventClient = `
import statistics, sys, time, urllib.request
print(statistics.median((time.time_ns() - int(line)) / 1e6 for line in urllib.request.urlopen(sys.argv[1])))`

// A buffer on the way would hold an event at least until the next one.
func BenchmarkEventDelay(b *testing.B) {
	for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
		ours, _ := speedMachine(b, rig.New(b, engine))
		delay, err := strconv.ParseFloat(ours("python3 -c '"+eventClient+"' https://ruled.test/events").OK(), 64)
		rig.Check(b, err)
		rig.Report(b, rig.Figure{Name: "delay of an event, terminated, " + string(engine), Peer: "gap", Target: 0.1}, delay, eventGap.Seconds()*1000, "ms")
	}
}
