package gateway

import (
	"errors"
	"io"
	"net"
	"net/url"
	"time"

	"agentbox/launcher/gateway/relay"
)

// alertAccessDenied is a TLS record with a fatal alert.
const alertAccessDenied = "\x15\x03\x03\x00\x02\x02\x31"

// greetingWait is how long a client that is being turned away has to speak, on a port of no known protocol.
const greetingWait = 500 * time.Millisecond

// connect serves one connection from the box.
func (g *Gateway) connect(conn net.Conn, t target) {
	input := g.budget.newReservation()
	defer input.release()
	client := &peeker{Conn: conn, reserve: func(size int) error {
		if input.resize(size) {
			return nil
		}
		conn.Close()
		g.journal.add(Event{Verdict: Fault, Reason: "connections were dropped: " + errBudgetExhausted.Error()})
		return errBudgetExhausted
	}}
	policy := g.policy.Load()
	switch refused := policy.decide(t, nil); {
	case refused != nil:
		g.turnAway(client, t, refused)
	case policy.inspects(t), t.port == portHTTP && g.proxiesHTTP(t):
		g.inspect(client, t)
	default:
		g.passThrough(client, t)
	}
}

func (g *Gateway) proxiesHTTP(t target) bool {
	proxy, err := g.dialer.Proxy(&url.URL{Scheme: "http", Host: t.String()})
	return proxy != nil || err != nil
}

// turnAway tells the client why, in a way that its protocol lets it hear.
func (g *Gateway) turnAway(client *peeker, t target, why *refusal) {
	g.journal.add(why.event(t))
	wait := greetingWait
	if t.isWeb() || t.port == portSSH {
		wait = headTimeout
	}
	_ = client.SetReadDeadline(time.Now().Add(wait))
	switch spoken := client.sniff(); {
	case spoken == speaksTLS || spoken == speaksHTTP:
		g.serveHTTP(client, t, why)
	case client.speaksSSH():
		_, _ = client.Write(sshDisconnect(why.explain(t)))
		// Closing on bytes that are unread would reset the connection before ssh had the reason.
		_ = client.SetReadDeadline(time.Now().Add(headTimeout))
		_, _ = io.CopyN(io.Discard, client, maxHead)
	default:
		_, _ = client.Write([]byte(why.explain(t)))
	}
}

func (g *Gateway) inspect(client *peeker, t target) {
	if client.sniff() != speaksOther {
		g.serveHTTP(client, t, nil)
	} else if len(client.ahead) > 0 {
		g.turnAway(client, t, blocked("only HTTP may go to this host, as it has rules or a credential", ""))
	}
}

// passThrough relays the server's bytes from the start, as some servers speak
// first. The client's follow once its opening has been checked.
func (g *Gateway) passThrough(client *peeker, t target) {
	dial := g.dialer.Dial
	if t.port == portHTTP {
		dial = g.dialer.DialDirect
	}
	server, err := dial(g.ctx, string(t.name), t.portText())
	if err != nil {
		if g.ctx.Err() == nil {
			g.turnAway(client, t, failure(err))
		}
		return
	}
	defer g.closeLater(server)()
	replies := make(chan struct{})
	go func() {
		defer close(replies)
		// A server that was closed from here leaves the client open, for the gateway to answer.
		if err := relay.Copy(client.Conn, server); !errors.Is(err, net.ErrClosed) {
			relay.Finish(client.Conn, err)
		}
	}()
	takeOver := g.send(server, client, t)
	if takeOver != nil {
		server.Close()
	}
	<-replies
	if takeOver != nil {
		takeOver()
	}
}

// send relays the client's side. If it cannot, it returns what is to be done with the client instead.
func (g *Gateway) send(server net.Conn, client *peeker, t target) (takeOver func()) {
	spoken := client.sniff()
	switch {
	case spoken == speaksHTTP:
		if g.sendRequests(server, client, t) {
			return nil
		}
		return func() { g.serveHTTP(client, t, nil) }
	case spoken == speaksTLS:
		if refused := checkHello(client, t); refused != nil {
			return func() { g.refuseHello(client, t, refused) }
		}
	case t.isWeb() && len(client.ahead) > 0 && !client.speaksSSH():
		return func() { g.turnAway(client, t, blocked("ports 80 and 443 carry only HTTP, TLS and SSH", "")) }
	case classify(client.ahead) == undecided && len(client.ahead) > len("OPTIONS "):
		return func() { g.turnAway(client, t, blocked("the request line is too large, or was never finished", "")) }
	}
	g.journal.add(Event{Verdict: Allowed, Host: string(t.name), Port: t.port})
	_, _ = server.Write(client.take(len(client.ahead))) // a failure shows again below
	_ = client.reserve(0)                               // shrinking cannot fail
	relay.Stream(server, client.Conn)
	return nil
}

// checkHello lets a hello without a name pass only off the web's port, where no shared front end waits.
func checkHello(client *peeker, t target) *refusal {
	name, err := client.serverName()
	switch {
	case err != nil:
		return blocked("the TLS hello is malformed or too large", "")
	case !t.isCalled(name) && (name != "" || t.port == portHTTPS):
		return mismatch("the TLS hello", name)
	}
	return nil
}

func (g *Gateway) refuseHello(client *peeker, t target, why *refusal) {
	g.journal.add(why.event(t))
	_, _ = client.Write([]byte(alertAccessDenied))
}
