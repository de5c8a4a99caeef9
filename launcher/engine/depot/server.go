package depot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"agentbox/launcher/inside"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/inside/seal"
	"agentbox/launcher/retry"
	"agentbox/launcher/workspace/transport"
)

// server is the depot's process. It writes nothing but its own failures to its standard streams, which are logged.
type server struct {
	dir string
	// init gives its connection once.
	init    chan *net.UnixConn
	exit    chan error
	timeout time.Duration

	mu      sync.Mutex
	outcome Outcome
	session string
	stream  *link.Resumable
	// abandoned runs while there are no connections.
	abandoned   *time.Timer
	connections int
	// endBox returns once nothing in the box runs. It is nil before the launcher has met init, and once the changes are sent.
	endBox func() error
}

// Main is the depot. It ends when it is told to and holds no work, or when the launcher has stayed away for too long.
func Main(dir string) error { return keep(dir, ReconnectTimeout) }

func keep(dir string, timeout time.Duration) error {
	s := &server{dir: dir, timeout: timeout, init: make(chan *net.UnixConn, 1), exit: make(chan error, 4)}
	s.abandoned = time.AfterFunc(timeout, func() { s.exit <- fmt.Errorf("the launcher did not reconnect within %s", timeout) })
	initSocket := path.Join(dir, OwnVolume, path.Base(inside.DepotSocket))
	for _, left := range []string{initSocket, path.Join(dir, relaySocket)} {
		_ = os.Remove(left) // by a depot that was stopped
	}
	forInit, err := link.ListenAt(initSocket)
	if err != nil {
		return err
	}
	relays, err := link.ListenAt(path.Join(dir, relaySocket))
	if err != nil {
		return err
	}
	go s.outlastTermination()
	go func() {
		defer forInit.Close() // so nothing that the box starts can call
		if conn, err := forInit.AcceptUnix(); err == nil {
			s.init <- conn
		}
	}()
	go func() {
		for {
			conn, err := relays.AcceptUnix()
			if err != nil {
				s.exit <- err
				return
			}
			go s.carry(conn)
		}
	}()
	if ready, err := os.OpenFile(path.Join(dir, OwnVolume, ReadyFile), os.O_RDWR, 0); err == nil {
		defer ready.Close() // While it is open, the line waits for its reader.
		_, _ = ready.WriteString("\n")
	}
	return <-s.exit
}

func (s *server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// outlastTermination spends an eviction's grace period on sending the work back.
func (s *server) outlastTermination() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	<-signals
	s.locked(func() {
		if s.outcome.Terminated = true; s.endBox == nil {
			s.exit <- nil
		}
	})
}

func (s *server) carry(conn *net.UnixConn) {
	greeting, err := link.Receive[hello](conn)
	if err != nil {
		_ = conn.Close()
		return
	}
	var stream *link.Resumable
	s.locked(func() {
		if greeting.Session != s.session || s.stream == nil {
			if s.stream != nil {
				_ = s.stream.Close()
			}
			s.session, s.stream = greeting.Session, link.NewResumable()
			go s.serve(s.stream)
		}
		stream = s.stream
		s.connections++
		s.abandoned.Stop()
	})
	stream.Carry(conn, 0)
	s.locked(func() {
		if s.connections--; s.connections > 0 {
			return
		} else if s.outcome.Terminated && s.endBox == nil {
			s.exit <- nil
		}
		s.abandoned.Reset(s.timeout)
	})
}

func (s *server) serve(session io.ReadWriteCloser) {
	files := transport.NewServer(s.dir)
	defer files.Close()
	channel, err := link.OverBytes(session, link.Init)
	for err == nil {
		var stream link.Stream
		if stream, err = channel.Accept(); err == nil {
			go s.answer(stream, files)
		}
	}
}

func (s *server) answer(stream link.Stream, files *transport.Server) {
	defer stream.Close()
	asked, err := link.Receive[request](stream)
	if err != nil {
		return
	}
	switch asked.Op {
	case opSeal:
		s.seal()
		_ = link.Send(stream, s.outcomeOf(nil))
	case opTransfer:
		files.Serve(stream)
	case opMeet:
		s.meet(stream)
	case opStop:
		_ = link.Send(stream, s.outcomeOf(s.stopBox()))
	case opRelease:
		s.locked(func() { s.endBox = nil })
		_ = link.Send(stream, Outcome{})
	}
}

func (s *server) outcomeOf(err error) (outcome Outcome) {
	s.locked(func() { outcome = s.outcome })
	if err != nil {
		outcome.Error = err.Error()
	}
	return outcome
}

func (s *server) seal() {
	note := func(breach error) { s.locked(func() { s.outcome.Breach = breach.Error() }) }
	probes, err := seal.ForThisPod()
	if err == nil {
		err = probes.Establish()
	}
	if err != nil {
		note(err)
		return
	}
	go func() {
		note(probes.Watch())
		_ = s.stopBox()
	}()
}

func (s *server) stopBox() error {
	var end func() error
	if s.locked(func() { end = s.endBox }); end == nil {
		return nil
	}
	return end()
}

// meet joins stream to init, whose connection closes only as it exits.
func (s *server) meet(stream link.Stream) {
	init := <-s.init
	defer init.Close()
	gone := make(chan struct{})
	defer close(gone)
	var told atomic.Bool
	tellToEnd := func() {
		told.Store(true)
		_ = init.CloseWrite()
	}
	s.locked(func() {
		s.endBox = func() error {
			tellToEnd()
			_ = stream.SetWriteDeadline(time.Now())
			select {
			case <-gone:
				return nil
			case <-time.After(30 * time.Second):
				return errors.New("the box was still running when its files were read")
			}
		}
	})
	outcome := s.outcomeOf(nil)
	if _ = link.Send(stream, outcome); outcome.Breach != "" {
		return
	}
	go func() {
		if _, err := io.Copy(init, stream); !errors.Is(err, syscall.EPIPE) {
			tellToEnd()
		}
	}()
	_, _ = io.Copy(stream, init)
	_, _ = io.Copy(io.Discard, init)
	s.locked(func() { s.outcome.Died = !told.Load() })
}

// Relay joins the standard streams to the depot, until either side ends.
func Relay(dir string) (err error) {
	var conn *net.UnixConn
	for range retry.For(context.Background(), time.Minute, time.Millisecond, 50*time.Millisecond) { // The depot may be just starting.
		if conn, err = link.DialAt(path.Join(dir, relaySocket)); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.CloseWrite()
	}()
	_, _ = io.Copy(os.Stdout, conn)
	return nil
}
