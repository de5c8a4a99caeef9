package inside

import (
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"agentbox/launcher/inside/link"
)

type socket interface {
	syscall.Conn
	io.Closer
}

// lend answers a request for a socket. It passes the socket out where the link
// can do that, and runs relay where it cannot.
func lend(stream link.Stream, socket socket, relay func()) {
	defer stream.Close()
	defer socket.Close()
	if link.Send(stream, link.Reply{}) != nil {
		return
	}
	if conn, passesSockets := stream.(*net.UnixConn); passesSockets {
		_ = link.SendSocket(conn, socket)
		return
	}
	relay()
}

func dial(stream link.Stream, addr netip.AddrPort) {
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
	if err != nil {
		refuse(stream, err)
		return
	}
	lend(stream, conn, func() { link.Join(stream, conn) })
}

type listeners struct {
	mu     sync.Mutex
	byAddr map[netip.AddrPort]*net.TCPListener
}

func (l *listeners) listen(stream link.Stream, addr netip.AddrPort) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		refuse(stream, err)
		return
	}
	l.mu.Lock()
	if l.byAddr == nil {
		l.byAddr = map[netip.AddrPort]*net.TCPListener{}
	}
	l.byAddr[addr] = listener
	l.mu.Unlock()
	lend(stream, listener, func() { _, _ = io.Copy(io.Discard, stream) })
}

func (l *listeners) accept(stream link.Stream, addr netip.AddrPort) {
	l.mu.Lock()
	listener := l.byAddr[addr]
	l.mu.Unlock()
	conn, err := listener.AcceptTCP()
	if err != nil {
		refuse(stream, err)
		return
	}
	lend(stream, conn, func() { link.Join(stream, conn) })
}

func listenPacket(stream link.Stream, addr netip.AddrPort) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		refuse(stream, err)
		return
	}
	lend(stream, conn, func() {
		go func() {
			buffer := make([]byte, 1<<16)
			for {
				n, peer, err := conn.ReadFromUDPAddrPort(buffer)
				if err != nil || link.Send(stream, link.Packet{Peer: peer, Data: buffer[:n]}) != nil {
					return
				}
			}
		}()
		for {
			packet, err := link.Receive[link.Packet](stream)
			if err != nil {
				return
			}
			_, _ = conn.WriteToUDPAddrPort(packet.Data, packet.Peer)
		}
	})
}
