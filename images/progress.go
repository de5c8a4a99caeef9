package images

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/docker/go-units"

	"agentbox/launcher/message"
)

// Progress tells the caller about slow work. Its zero value says nothing.
type Progress struct{ To io.Writer }

// Say prints a line of agentbox's own.
func (p Progress) Say(format string, args ...any) {
	p.print("agentbox: ", fmt.Sprintf(format, args...))
}

// Detail prints a step of the work, or a line of a builder's output.
func (p Progress) Detail(format string, args ...any) { p.print("  | ", fmt.Sprintf(format, args...)) }

func (p Progress) print(prefix, untrusted string) {
	if p.To != nil {
		fmt.Fprintln(p.To, prefix+message.Text(untrusted))
	}
}

// Pace returns a function that says how far some work is, at most every two seconds. Total may be a guess.
func (p Progress) Pace() func(doing string, done, total int64) {
	said := time.Now()
	return func(doing string, done, total int64) {
		if time.Since(said) > 2*time.Second {
			said = time.Now()
			p.Detail("%s: %s of %s", doing, units.HumanSize(float64(done)), units.HumanSize(float64(max(done, total))))
		}
	}
}

// Meter returns a writer that paces the bytes that it gets.
func (p Progress) Meter(doing string, total int64) io.Writer {
	pace := p.Pace()
	return &meter{report: func(done int64) { pace(doing, done, total) }}
}

type meter struct {
	mu     sync.Mutex
	done   int64
	report func(done int64)
}

func (m *meter) Write(data []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done += int64(len(data))
	m.report(m.done)
	return len(data), nil
}
