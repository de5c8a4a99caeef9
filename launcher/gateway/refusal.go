package gateway

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"agentbox/launcher/gateway/outbound"
	"agentbox/launcher/message"
)

// RefusalHeader marks a reply that the gateway made itself. Its value is the verdict.
const RefusalHeader = "Agentbox-Refusal"

// refusal is why something did not get through, told both to the box and to the user.
type refusal struct {
	verdict Verdict
	reason  string
	// fix is the flag or setting that would let it through, if there is one.
	fix string
	// allowable is the host to name, when `agentbox allow` helps.
	allowable string
	// permanent marks a failure that a client should not retry.
	permanent bool
}

func blocked(reason, fix string) *refusal {
	return &refusal{verdict: Blocked, reason: reason, fix: fix}
}

func notAllowed(reason string, t target) *refusal {
	return &refusal{verdict: Blocked, reason: reason, fix: "--allow " + t.String(), allowable: t.String()}
}

func mismatch(what, named string) *refusal {
	return blocked(fmt.Sprintf("%s is for another host, %.100q", what, named), "")
}

// failure explains an error on the way out.
func failure(err error) *refusal {
	if private, ok := errors.AsType[*outbound.PrivateError](err); ok {
		return blocked(private.Error(), fmt.Sprintf("network.privateRanges: [%s]", netip.PrefixFrom(private.Addr, private.Addr.BitLen())))
	}
	return &refusal{verdict: Failed, reason: strings.ReplaceAll(err.Error(), "\n", "; "), permanent: errors.Is(err, ErrRevoked)}
}

// explain is written for the agent that reads it.
func (r *refusal) explain(t target) string {
	if r.verdict == Failed {
		return fmt.Sprintf("agentbox could not reach %s: %s\n", t, message.Text(r.reason))
	}
	text := fmt.Sprintf("agentbox blocked this request to %s: %s.\n", t, message.Text(r.reason))
	text += "This is the sandbox's policy, not a network fault. Trying again or by another way will not help.\n"
	switch {
	case r.allowable != "":
		text += fmt.Sprintf("If it is needed, ask the user to run `agentbox allow %s` on the host, or to start with %s.\n", r.allowable, r.fix)
	case r.fix != "":
		text += fmt.Sprintf("If it is needed, ask the user to start a new run with %s.\n", r.fix)
	}
	return text
}

func (r *refusal) write(w http.ResponseWriter, t target) {
	status := http.StatusForbidden
	if r.verdict == Failed && !r.permanent {
		status = http.StatusBadGateway
	}
	w.Header().Set(RefusalHeader, string(r.verdict))
	http.Error(w, r.explain(t), status)
}

// sshDisconnect is a server's greeting, then the packet that ends a session with a text (RFC 4253).
func sshDisconnect(text string) []byte {
	const disconnect, hostNotAllowed, block, minPadding = 1, 1, 8, 4
	number := binary.BigEndian.AppendUint32
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", " ")
	payload := number(append(number(number([]byte{disconnect}, hostNotAllowed), uint32(len(text))), text...), 0)
	padding := minPadding + (block-(5+len(payload)+minPadding)%block)%block
	packet := append(number([]byte("SSH-2.0-agentbox\r\n"), uint32(1+len(payload)+padding)), byte(padding))
	return slices.Concat(packet, payload, make([]byte, padding))
}

func (r *refusal) event(t target) Event {
	return Event{Verdict: r.verdict, Host: string(t.name), Port: t.port, Reason: r.reason, Fix: r.fix}
}
