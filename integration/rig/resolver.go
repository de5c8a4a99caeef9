package rig

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// A resolver is one machine's upstream DNS server. Names are served this way and
// not from /etc/hosts, which Go caches for seconds and which leaves no record.
type resolver struct {
	mutex   sync.Mutex
	names   map[string][]netip.Addr
	lookups []string
}

// Point makes a name resolve to the addresses, from the next lookup on.
func (m *Machine) Point(name string, addrs ...netip.Addr) {
	m.resolver.mutex.Lock()
	defer m.resolver.mutex.Unlock()
	m.resolver.names[name] = addrs
}

// Lookups lists the names that the machine's upstream resolver was asked for,
// each once, in lower case and without the final dot.
func (m *Machine) Lookups() []string {
	m.resolver.mutex.Lock()
	defer m.resolver.mutex.Unlock()
	return slices.Clone(m.resolver.lookups)
}

func (r *resolver) serve(conn net.PacketConn) {
	packet := make([]byte, 4096)
	for {
		n, client, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		if reply, err := r.answer(query).Pack(); err == nil {
			_, _ = conn.WriteTo(reply, client) // the client asks again
		}
	}
}

func (r *resolver) answer(query dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{
		ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true,
		Questions: query.Questions,
	}
	addrs := r.lookUp(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))
	if len(addrs) == 0 {
		reply.RCode = dnsmessage.RCodeNameError
	}
	for _, addr := range addrs {
		record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}}
		switch {
		case question.Type == dnsmessage.TypeA && addr.Is4():
			record.Body = &dnsmessage.AResource{A: addr.As4()}
		case question.Type == dnsmessage.TypeAAAA && addr.Is6():
			record.Body = &dnsmessage.AAAAResource{AAAA: addr.As16()}
		default:
			continue
		}
		reply.Answers = append(reply.Answers, record)
	}
	return reply
}

func (r *resolver) lookUp(name string) []netip.Addr {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !slices.Contains(r.lookups, name) {
		r.lookups = append(r.lookups, name)
	}
	return r.names[name]
}
