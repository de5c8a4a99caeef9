package guard

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// Address is where, inside a box, hooks reach the launcher.
const Address = "127.0.0.54:7054"

// LogName names the run's log of Events.
const LogName = "guard"

// Bounds on what arrives from a box.
const (
	maxMessage     = 2 << 20
	maxLogged      = 4 << 10
	maxConnections = 32
)

// Event is one decision, as hooks send it and the run's log keeps it.
type Event struct {
	Time  time.Time `json:"time,omitzero"`
	Agent Agent     `json:"agent"`
	Call
	Decision
	// Prompted marks an ask that the agent itself puts to its user.
	Prompted bool `json:"prompted,omitempty"`
}

// Desk is the launcher's end of the hooks. Anything in the box can write to it,
// so an Event is a claim, and the worst that a false one does is ask the webhook.
type Desk struct {
	Webhook Webhook
	Log     func(Event) error

	// always holds a digest of each call that the webhook has allowed for good.
	always sync.Map
}

// Serve answers hooks until ctx ends, and closes the listener.
func (d *Desk) Serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var handlers sync.WaitGroup
	defer handlers.Wait()
	slots := make(chan struct{}, maxConnections)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		slots <- struct{}{}
		handlers.Go(func() {
			defer func() { <-slots }()
			d.answer(ctx, conn)
		})
	}
}

func (d *Desk) answer(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var event Event
	_ = conn.SetReadDeadline(time.Now().Add(deadline))
	if json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&event) != nil {
		return
	}
	event.Time = time.Now().UTC()
	event.Decision = d.resolve(ctx, event)
	reply := event.Decision
	if event.Verdict == Ask && !event.Prompted {
		event.Verdict, event.Reason = Deny, "nobody could be asked"
	}
	// A full log must not stop the agent's work.
	_ = d.Log(event.clipped())
	_ = json.NewEncoder(conn).Encode(reply)
}

// resolve puts an open ask to the webhook, if there is one.
func (d *Desk) resolve(ctx context.Context, event Event) Decision {
	if event.Verdict != Ask || event.Prompted || d.Webhook.URL == "" {
		return event.Decision
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", event.Tool, event.Dir, event.Subject))
	if _, ok := d.always.Load(key); ok {
		return Decision{Allow, event.Rule, "the webhook allowed it for the whole run"}
	}
	decision, always := d.Webhook.ask(ctx, event)
	if always {
		d.always.Store(key, true)
	}
	return decision
}

func (e Event) clipped() Event {
	for _, field := range []*string{(*string)(&e.Agent), (*string)(&e.Verdict), &e.Tool, &e.Subject, &e.Dir, &e.Rule, &e.Reason} {
		*field = clip(*field, maxLogged)
	}
	return e
}

// tell sends an event to the Desk at address. Only an open ask depends on the answer.
func tell(address string, event Event) Decision {
	open := event.Verdict == Ask && !event.Prompted
	limit := deadline
	if open {
		limit += webhookTimeout
	} else {
		event = event.clipped()
	}
	reply, err := exchange(address, event, limit)
	switch {
	case !open:
		return event.Decision
	case err != nil:
		return Decision{Deny, event.Rule, "it needs approval, and the launcher did not answer: " + err.Error()}
	case reply.Verdict != Allow && reply.Verdict != Deny:
		return event.Decision
	}
	return reply
}

func exchange(address string, event Event, limit time.Duration) (reply Decision, err error) {
	conn, err := net.DialTimeout("tcp4", address, deadline)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(limit))
	if err := json.NewEncoder(conn).Encode(event); err != nil {
		return reply, err
	}
	err = json.NewDecoder(conn).Decode(&reply)
	return reply, err
}
