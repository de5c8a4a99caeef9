package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

// boxWith is BoxSh under a profile of the caller's own.
func boxWith(m *rig.Machine, profile, script string, flags ...string) *rig.Cmd {
	m.Remove(m.Dir + "/profile.yaml")
	return m.BoxSh(script, append(flags, "--profile", m.Write(m.Dir+"/profile.yaml", profile))...)
}

func expectContacts(t *testing.T, host *rig.Host, want int) {
	t.Helper()
	if got := host.Contacts(); got != want {
		t.Fatalf("the host had %d contacts, want %d", got, want)
	}
}

// publishedPorts counts up from below the range that the kernel hands out.
var publishedPorts atomic.Int32

func portToPublish() string { return fmt.Sprint(21400 + publishedPorts.Add(1)) }

// socketClient uses a server that speaks first and a WebSocket, then serves its
// arguments' ports: one on 127.0.0.1 and one on ::1.
const socketClient = `
import socket, ssl, sys
db = socket.create_connection(("db.test", 5432))
replies = db.makefile()
print(replies.readline())
db.sendall(b"x" * 3000000)
db.shutdown(socket.SHUT_WR)
print(replies.read())

ws = ssl.create_default_context().wrap_socket(socket.create_connection(("ruled.test", 443)), server_hostname="ruled.test")
ws.sendall(b"GET /socket HTTP/1.1\r\nHost: ruled.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
replies = ws.makefile()
while replies.readline().strip(): pass
ws.sendall(b"a frame\n")
print("echoed", replies.readline())

servers = [socket.create_server(("127.0.0.1", int(sys.argv[1]))), socket.create_server(("::1", int(sys.argv[2])), family=socket.AF_INET6)]
print("listening", flush=True)
for server in servers:
    server.accept()[0].sendall(f"from {server.getsockname()[0]}\n".encode())
input()`

func echoSocket(w http.ResponseWriter, _ *http.Request) {
	conn, buffered, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	_, _ = io.Copy(conn, buffered)
}

func expectGreeting(t *testing.T, address, want string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	rig.Check(t, err)
	defer conn.Close()
	if got, _ := bufio.NewReader(conn).ReadString('\n'); strings.TrimSpace(got) != want {
		t.Fatalf("%s answered %q, want %q", address, got, want)
	}
}

// One box tries all that depends on how an engine carries sockets and trust files.
func TestNetworkOnEveryKindOfBox(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		m.Host("docs.test").HTTP(rig.Text("plain page")).HTTPS(rig.Text("secure page"))
		m.Host("ruled.test").HTTPS(http.HandlerFunc(echoSocket))
		m.Host("db.test").TCP(5432, func(conn net.Conn) {
			fmt.Fprintln(conn, "greeting")
			n, _ := io.Copy(io.Discard, conn)
			fmt.Fprintln(conn, "received", n)
		})
		other := m.Host("other.test").HTTP(rig.Text("forbidden")).HTTPS(rig.Text("forbidden"))
		granted, withheld := loopbackServer(t, rig.Text("granted")), loopbackServer(t, rig.Text("withheld"))
		v4, v6 := portToPublish(), portToPublish()
		m.Write("client.py", socketClient)
		offLimits := " https://other.test http://other.test http://localhost:" + withheld

		box := boxWith(m, "network: {allow: [docs.test, 'db.test:5432', {host: ruled.test, paths: [/socket]}]}", `
			env -i PATH="$PATH" curl -sv -w ' over %{http_version}\n' http://docs.test https://docs.test 2>/tmp/said
			grep issuer: /tmp/said | grep -qv agentbox && echo untouched
			curl -s -w 'status %{http_code}\n' http://localhost:`+granted+offLimits+`
			env -i PATH="$PATH" python3 client.py `+v4+" "+v6, "--host-port", granted, "--publish", v4, "--publish", v6).Start()
		box.Stdout.WaitFor("listening")
		expectGreeting(t, "[::1]:"+v4, "from 127.0.0.1")
		expectGreeting(t, "127.0.0.1:"+v6, "from ::1")
		box.Send("\n")
		box.Wait().ExpectStatus(0).ExpectAbsent("forbidden", "withheld").
			ExpectStdoutContains("plain page", "secure page over 2", "untouched", "granted", "greeting", "received 3000000", "echoed a frame").
			ExpectStdoutContains("status 403", "`agentbox allow other.test`").ExpectStderr("blocked other.test (2 times)", "--allow other.test")
		expectContacts(t, other, 0)
		if slices.Contains(m.Lookups(), "other.test") {
			t.Fatal("a blocked name was looked up outside")
		}
		m.Agentbox("logs", "--network").Run().ExpectStdoutContains("allowed docs.test:443", "blocked other.test:80")
		m.Sh("curl -sS"+offLimits).Run().ExpectStdoutContains("forbidden", "withheld")
	})
}

func TestNetworkOffLeavesOnlyPorts(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		docs := m.Host("docs.test").HTTP(rig.Text("page"))
		granted, port := loopbackServer(t, rig.Text("granted")), portToPublish()
		m.Write("server.py", `
import socket
server = socket.create_server(("127.0.0.1", 3000))
print("listening", flush=True)
for _ in range(2):
    server.accept()[0].sendall(b"from the box\n")
input()`)
		box := m.BoxSh("curl -s http://localhost:"+granted+" http://docs.test; echo status $?; python3 server.py", "--network", "off", "--host-port", granted).Start()
		box.Stdout.WaitFor("listening")
		m.Agentbox("allow", "docs.test").Run().ExpectRefusal("network off")
		m.Agentbox("allow", "--publish", "http").Run().ExpectRefusal("not a port")
		m.Agentbox("allow", "--publish", granted).Run().ExpectRefusal("loop")
		m.Agentbox("allow", "--publish", port+":3000").Run().ExpectStdoutContains("localhost:" + port + "\n")
		expectGreeting(t, "127.0.0.1:"+port, "from the box")
		expectGreeting(t, "[::1]:"+port, "from the box")
		m.Agentbox("allow", "--publish", port+":3001").Run().ExpectRefusal("cannot publish port "+port, "HOSTPORT:3001")
		if listening := m.Sh("ss -Hltn sport = " + port).OK(); strings.Count(listening, "LISTEN") != 2 || strings.Contains(listening, "0.0.0.0:"+port) {
			t.Fatalf("not on loopback alone:\n%s", listening)
		}
		m.BoxSh("echo started", "--publish", port).Run().ExpectRefusal("cannot publish port " + port)
		box.Send("\n")
		box.Wait().ExpectStdoutLines("grantedstatus 6", "grantedstatus 6").ExpectStderr("blocked docs.test", "the network is off")
		expectContacts(t, docs, 0)
	})
}

func TestNetworkNamesMustAgree(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		shared := m.Host("a.test", "b.test").HTTP(rig.Text("page")).HTTPS(rig.Text("page"))
		shared.Serve(shared.Listen(8080), rig.Text("page"))
		const attempts = `
		curl -sS --connect-to b.test:443:a.test:443 https://b.test/tls
		curl -sS http://a.test/first --next -H 'Host: b.test' http://a.test/second
		curl -sS http://a.test:8080/port`
		paths := func() (paths []string) {
			for _, request := range shared.Requests() {
				paths = append(paths, request.URL.Path)
			}
			return paths
		}
		m.BoxSh(attempts, "--allow", "a.test").Run().ExpectStdoutContains("is for another host")
		if got := paths(); !slices.Equal(got, []string{"/first"}) {
			t.Fatalf("the server saw %q", got)
		}
		m.Agentbox("logs", "--network").Run().ExpectStdoutContains(`the TLS hello is for another host, "b.test"`)
		m.Sh(attempts).OK()
		if got := paths(); len(got) != 5 {
			t.Fatalf("with no box, the server saw only %q", got)
		}
	})
}

// The gateway does not listen there, so the kernel is the only witness.
func TestNetworkLogsASecondPort(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		host := m.Host("a.test", "b.test", "c.test").HTTP(rig.Text("page"))
		host.Serve(host.Listen(8080), rig.Text("page"))
		m.Write("dual.py", `import socket
s = socket.socket(socket.AF_INET6)
s.settimeout(60)
s.connect_ex(("::ffff:" + socket.gethostbyname("b.test"), 5432))`)
		box := m.BoxSh(`echo up; curl -s http://a.test:8080; python3 dual.py; bash -c ': </dev/tcp/c.test/8080'; read go`, "--allow", "*.test").Start()
		box.Stdout.WaitFor("up")
		log := m.Agentbox("logs", "--network", "-f").Start()
		for _, line := range []string{"blocked a.test:8080", "blocked b.test:5432", "blocked c.test"} {
			log.Stdout.WaitFor(line)
		}
		box.Send("\n")
		box.Wait().ExpectStderr("blocked a.test (1 time)", "--allow a.test:8080\n", "--allow c.test:PORT\n")
		expectContacts(t, host, 0)
		m.BoxSh("curl -s http://a.test:8080", "--allow", "a.test:8080").Run().ExpectStdoutLines("page").ExpectAbsent("blocked")
	})
}

func TestNetworkAnswersALookupInOneFamily(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		m.BoxSh("getent ahostsv4 a.test && getent ahosts ::1", "--allow", "a.test").Run().ExpectStatus(0).ExpectStdoutContains("127.64.0.1 ", "::1 ")
	})
}

func TestNetworkEndsWithTheGateway(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		docs, other := m.Host("docs.test").HTTP(rig.Text("page")), m.Host("other.test").HTTP(rig.Text("forbidden"))
		sleep := uniqueSleep()
		box := m.BoxSh(sleep+" & curl -s http://docs.test; while sleep 0.1; do curl -sm 1 http://other.test; done", "--allow", "docs.test").Start()
		box.Stdout.WaitFor("agentbox blocked")
		box.Signal(syscall.SIGKILL)
		rig.WaitUntil(t, "the box to end", func() bool { return len(rig.Running(sleep)) == 0 })
		rig.WaitUntil(t, "the run to be settled", func() bool { return !strings.Contains(m.Agentbox("report").OK(), "Still running") })
		m.Agentbox("report").Run().ExpectStdoutContains("the gateway and the box ended", "other.test")
		expectContacts(t, docs, 1)
		expectContacts(t, other, 0)
	})
}

func TestNetworkFollowsAMovingName(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Host("cdn.test").HTTPS(rig.Text("first"))
	second := m.HostIPv6().HTTPS(rig.Text("second"))
	box := m.BoxSh("curl -sS https://dead.test https://cdn.test; read go; curl -sS https://cdn.test", "--allow", "*.test").Start()
	box.Stdout.WaitFor("could not reach dead.test")
	box.Stdout.WaitFor("first")
	m.Point("cdn.test", second.Addr)
	box.Send("\n")
	box.Wait().ExpectStatus(0).ExpectStdoutLines("firstsecond")
}

func TestNetworkAllowChangesARunningBox(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.Host("late.test").HTTPS(rig.Text("reached"))
		m.Write("/etc/agentbox/managed.yaml", "ceiling: {hosts: ['*.test']}\n")
		box := boxWith(m, "network: {deny: [denied.test]}", `
			agentbox allow late.test || echo not-from-inside
			curl -so /dev/null 'http://late.test/[1-499]'; curl -sS https://late.test; read go; curl -sS https://late.test`).Start()
		box.Stdout.WaitFor("not-from-inside")
		box.Stdout.WaitFor("agentbox blocked")
		log := m.Agentbox("logs", "--network", "-f").Start()
		log.Stdout.WaitFor("blocked late.test:443")

		m.Agentbox("allow", "denied.test").Run().ExpectRefusal("network.deny")
		m.Agentbox("allow", "above.example").Run().ExpectRefusal("managed policy")
		m.Agentbox("allow", "late.test").OK()
		box.Send("\n")
		box.Wait().ExpectStatus(0).ExpectStdoutLines("reached").ExpectStderr("blocked late.test (500 times)")
		log.Wait().ExpectStatus(0).ExpectStdoutContains("granted late.test", "allowed late.test:443")
		m.Agentbox("allow", "late.test").Run().ExpectRefusal("not running")
	})
}

func TestNetworkRegistriesAreDownloadOnly(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		registry := m.Host("registry.npmjs.org").HTTPS(rig.Text("registry"))
		const publish = "curl -sS -X PUT -H 'Authorization: Bearer stranger' -d code https://registry.npmjs.org/stolen"
		m.BoxSh("curl -sS https://registry.npmjs.org/@scope%2fname; echo; " + publish).Run().ExpectStdoutLines("registry").ExpectStdoutContains("agentbox blocked")
		if requests := registry.Requests(); len(requests) != 1 || requests[0].RequestURI != "/@scope%2fname" {
			t.Fatalf("the registry saw %v", requests)
		}
		m.BoxSh(publish, "--allow", "registry.npmjs.org").Run().ExpectStatus(0).ExpectStdoutLines("registry").ExpectAbsent("blocked")
		if requests := registry.Requests(); len(requests) != 2 || requests[1].Method != http.MethodPut || requests[1].RequestURI != "/stolen" {
			t.Fatalf("expected the allowed PUT to arrive, but the registry saw %v", requests)
		}
	})
}

// loopbackServer is a service on the host's loopback.
func loopbackServer(t *testing.T, handler http.Handler) (port string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
