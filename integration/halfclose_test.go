package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"agentbox/integration/rig"
)

// halfClosingClient sends each request, shuts down its sending side as nc does, and prints the status and the body's last line.
const halfClosingClient = `
import socket, ssl
for host, port, version in [("open.test", 80, "1.1"), ("open.test", 80, "1.0"), ("ruled.test", 80, "1.1"), ("ruled.test", 443, "1.1")]:
    conn = socket.create_connection((host, port))
    raw = conn.dup()
    if port == 443:
        conn = ssl.create_default_context().wrap_socket(conn, server_hostname=host)
    conn.sendall(f"POST / HTTP/{version}\r\nHost: {host}\r\nContent-Length: 2\r\n\r\nhi".encode())
    raw.shutdown(socket.SHUT_WR)
    reply = conn.makefile().read().split()
    print(host, port, version, *reply[1:2], *reply[-1:])`

func TestHalfClosedClientGetsItsReply(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		slowReply := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(100 * time.Millisecond) // so that the gateway sees the EOF first
			fmt.Fprint(w, "complete")
		})
		m.Host("open.test", "ruled.test").HTTP(slowReply).HTTPS(slowReply)
		boxWith(m, "network: {allow: [open.test, {host: ruled.test, methods: [POST]}]}", "python3 -c '"+halfClosingClient+"'").Run().ExpectStatus(0).
			ExpectStdoutLines("open.test 80 1.1 200 complete", "open.test 80 1.0 200 complete", "ruled.test 80 1.1 200 complete", "ruled.test 443 1.1 200 complete")
	})
}
