package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"agentbox/launcher/plan"
	"agentbox/profiles"
)

const (
	answerTTL = 30
	maxQuery  = 1500
	// These are from RFC 6891: where an OPT record's TTL has the version, and the code for one other than 0.
	ednsVersion                  = 0xff << 16
	badVersion  dnsmessage.RCode = 16
)

func (g *Gateway) startResolver() error {
	socket, err := g.box.ListenPacket(netip.AddrPortFrom(netip.MustParseAddr(plan.Resolver), 53))
	if err != nil {
		return fmt.Errorf("cannot open the box's resolver: %w", err)
	}
	g.serve(socket, func() {
		query := make([]byte, maxQuery)
		for {
			n, asker, err := socket.ReadFrom(query)
			if err != nil {
				if _, fromSocket := errors.AsType[*net.OpError](err); fromSocket && !errors.Is(err, net.ErrClosed) {
					g.journal.add(Event{Verdict: Fault, Reason: "the gateway's resolver stopped, and the box lost its network: " + err.Error()})
				}
				return
			}
			if answer := g.answer(query[:n]); answer != nil {
				_, _ = socket.WriteTo(answer, asker) // the asker will ask again
			}
		}
	})
	return nil
}

// answer never asks another resolver, so a lookup carries nothing out of the box.
func (g *Gateway) answer(query []byte) []byte {
	header, err := new(dnsmessage.Parser).Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}
	var asked dnsmessage.Message
	err = asked.Unpack(query)
	edns := slices.IndexFunc(asked.Additionals, func(r dnsmessage.Resource) bool { return r.Header.Type == dnsmessage.TypeOPT })
	switch {
	case header.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case err != nil || len(asked.Questions) != 1:
		reply.RCode = dnsmessage.RCodeFormatError
	case edns >= 0 && asked.Additionals[edns].Header.TTL&ednsVersion != 0:
		reply.Questions, reply.RCode = asked.Questions, badVersion
	default:
		var addr netip.Addr
		reply.Questions = asked.Questions
		if addr, reply.RCode = g.resolve(asked.Questions[0]); addr.IsValid() {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: asked.Questions[0].Name, Class: dnsmessage.ClassINET, TTL: answerTTL},
				Body:   &dnsmessage.AResource{A: addr.As4()},
			}}
		}
	}
	if edns >= 0 { // The record takes the upper bits of the code.
		reply.Additionals = []dnsmessage.Resource{{Body: new(dnsmessage.OPTResource)}}
		_ = reply.Additionals[0].Header.SetEDNS0(maxQuery, reply.RCode, false)
		reply.RCode &= 0xf
	}
	packed, _ := reply.Pack()
	return packed
}

func (g *Gateway) resolve(question dnsmessage.Question) (netip.Addr, dnsmessage.RCode) {
	name, err := profiles.ParseHostName(question.Name.String())
	if err != nil || strings.HasSuffix(string(name), ".arpa") && question.Type == dnsmessage.TypePTR {
		return netip.Addr{}, dnsmessage.RCodeNameError
	}
	local := name == "localhost" || strings.HasSuffix(string(name), ".localhost")
	if policy := g.policy.Load(); policy.Off && !local {
		if question.Type == dnsmessage.TypeA {
			g.journal.add(policy.decide(target{name: name}, nil).event(target{name: name}))
		}
		return netip.Addr{}, dnsmessage.RCodeNameError
	}
	switch {
	case question.Type != dnsmessage.TypeA, question.Class != dnsmessage.ClassINET:
		return netip.Addr{}, dnsmessage.RCodeSuccess
	case local:
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsmessage.RCodeSuccess
	}
	if addr := g.addressOf(name); addr.IsValid() {
		return addr, dnsmessage.RCodeSuccess
	}
	return netip.Addr{}, dnsmessage.RCodeServerFailure
}
