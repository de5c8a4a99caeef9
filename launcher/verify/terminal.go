package verify

import (
	"encoding/json"
	"io"
	"os"

	"github.com/creack/pty"

	"agentbox/launcher/inside/probe"
)

// maxFindings is far above what a probe writes.
const maxFindings = 16 << 20

// terminal stands for the caller's. The box's findings arrive on its screen.
type terminal struct {
	screen, device *os.File
	found          probe.Findings
	// read gives the error, or nil once found is complete.
	read chan error
}

func openTerminal() (*terminal, error) {
	screen, device, err := pty.Open()
	if err != nil {
		return nil, err
	}
	t := &terminal{screen: screen, device: device, read: make(chan error, 1)}
	go func() {
		t.read <- json.NewDecoder(io.LimitReader(screen, maxFindings)).Decode(&t.found)
		_, _ = io.Copy(io.Discard, screen)
	}()
	return t, nil
}

// Terminal is what a run on the stage takes for its input and output.
func (s *Stage) Terminal() *os.File { return s.terminal.device }

// Findings gives what the box reported. Call it once the probes have ended well.
func (s *Stage) Findings() (probe.Findings, error) {
	_, _ = s.terminal.device.WriteString("\x00") // is never JSON, so a report that was cut short is an error
	err := <-s.terminal.read
	return s.terminal.found, err
}

func (t *terminal) wasResized() bool {
	size, err := pty.GetsizeFull(t.device)
	return err != nil || size.Cols == probe.MarkedWidth
}

func (t *terminal) close() {
	_ = t.device.Close()
	_ = t.screen.Close()
}
