package link

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"
)

// frayed passes on some bytes, swallows the write that crosses that mark, and drops.
type frayed struct {
	net.Conn
	left int
}

func (f *frayed) Write(data []byte) (int, error) {
	if f.left -= len(data); f.left >= 0 {
		return f.Conn.Write(data)
	}
	_, _ = f.Conn.Write(data[:max(0, len(data)+f.left)])
	return len(data), f.Close()
}

func TestAResumableStreamLosesAndRepeatsNothing(t *testing.T) {
	noise := make([]byte, 3*maxUnconfirmed)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	near, far := NewResumable(), NewResumable()
	done, connections := make(chan struct{}), make(chan int)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-done:
				connections <- n
				return
			default:
			}
			a, b := net.Pipe()
			go far.Carry(&frayed{b, rand.IntN(1 << 20)}, 0)
			near.Carry(&frayed{a, rand.IntN(1 << 20)}, 0)
		}
	}()
	var readers sync.WaitGroup
	for _, end := range []*Resumable{near, far} {
		go func() { _, _ = io.Copy(end, struct{ io.Reader }{bytes.NewReader(noise)}) }()
		readers.Go(func() {
			got := make([]byte, len(noise))
			if _, err := io.ReadFull(end, got); err != nil || !bytes.Equal(got, noise) {
				t.Errorf("what arrived differs: %v", err)
			}
		})
	}
	readers.Wait()
	close(done)
	_, _ = near.Close(), far.Close()
	if n := <-connections; n < 20 {
		t.Errorf("only %d connections were dropped", n)
	}
}

func TestASilentOrLyingConnectionIsGivenUp(t *testing.T) {
	for said, silence := range map[string]time.Duration{"": time.Millisecond, "confirms what was never sent": 0} {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.WriteString(theirs, said) }()
		if NewResumable().Carry(ours, silence) {
			t.Errorf("%q counts as an answer", said)
		}
	}
}
