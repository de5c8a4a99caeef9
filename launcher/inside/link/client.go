package link

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// Client makes the launcher's requests of init.
type Client struct {
	link Link
	// opening keeps a command's four streams next to each other.
	opening sync.Mutex
}

// NewClient takes a Link's launcher end.
func NewClient(link Link) *Client { return &Client{link: link} }

// Close makes init end everything in the box.
func (c *Client) Close() error { return c.link.Close() }

// ErrLost means that init no longer answers.
var ErrLost = errors.New("the box ended unexpectedly")

// Refusal is init's reason for not serving a request.
type Refusal struct {
	Reason string
	// Status is 126 or 127 for a command that could not be started, else 0.
	Status int
}

func (r *Refusal) Error() string { return r.Reason }

// ask sends request on the first of 1+extra new streams.
func (c *Client) ask(request Request, extra int) ([]Stream, Reply, error) {
	streams, err := c.open(request, extra)
	var reply Reply
	if err == nil {
		reply, err = Receive[Reply](streams[0])
	}
	if err != nil {
		err = fmt.Errorf("%w (%w)", ErrLost, err)
	} else if reply.Error != "" {
		err = &Refusal{Reason: reply.Error, Status: reply.Status}
	}
	if err != nil {
		closeAll(streams)
	}
	return streams, reply, err
}

func (c *Client) open(request Request, extra int) ([]Stream, error) {
	c.opening.Lock()
	defer c.opening.Unlock()
	var streams []Stream
	for range 1 + extra {
		stream, err := c.link.Open()
		if err != nil {
			return streams, err
		}
		streams = append(streams, stream)
	}
	return streams, Send(streams[0], request)
}

func closeAll(streams []Stream) {
	for _, stream := range streams {
		_ = stream.Close()
	}
}

// Evidence has init measure the boundary, and returns what makes it one.
func (c *Client) Evidence() ([]string, error) {
	streams, reply, err := c.ask(Request{Op: OpCheck}, 0)
	if err == nil {
		closeAll(streams)
	}
	return reply.Evidence, err
}

// Check has init measure the boundary, and returns what it sees at paths.
func (c *Client) Check(paths []string) ([]FileInfo, error) {
	streams, reply, err := c.ask(Request{Op: OpCheck, Paths: AsBytes(paths)}, 0)
	if err != nil {
		return nil, err
	}
	closeAll(streams)
	if len(reply.Files) != len(paths) {
		return nil, errors.New("init's answer does not match the request")
	}
	return reply.Files, nil
}

// Locate says what keeps each of programs.Argv from starting, or "". Those
// that are among scripts only have to be readable.
func (c *Client) Locate(programs Command, scripts []string) ([]string, error) {
	streams, reply, err := c.ask(Request{Op: OpLocate, Command: &programs, Paths: AsBytes(scripts)}, 0)
	if err != nil {
		return nil, err
	}
	closeAll(streams)
	if len(reply.Problems) != len(programs.Argv) {
		return nil, errors.New("init's answer does not match the request")
	}
	return reply.Problems, nil
}

// Usage measures what the box uses.
func (c *Client) Usage() (Usage, error) {
	streams, reply, err := c.ask(Request{Op: OpUsage}, 0)
	closeAll(streams)
	return reply.Usage, err
}

// Process is a command that runs in the box.
type Process struct {
	Stdin, Stdout, Stderr Stream

	control Stream
	sending sync.Mutex
}

// Start runs a command in the box.
func (c *Client) Start(command Command) (*Process, error) {
	streams, _, err := c.ask(Request{Op: OpStart, Command: &command}, 3)
	if err != nil {
		return nil, err
	}
	return &Process{control: streams[0], Stdin: streams[1], Stdout: streams[2], Stderr: streams[3]}, nil
}

// Send acts on the process. A failure shows in Next.
func (p *Process) Send(control Control) {
	p.sending.Lock()
	defer p.sending.Unlock()
	_ = Send(p.control, control)
}

// Signal signals the process.
func (p *Process) Signal(signal unix.Signal) { p.Send(Control{Signal: unix.SignalName(signal)}) }

// Next waits until the process stops or ends.
func (p *Process) Next() (Event, error) {
	event, err := Receive[Event](p.control)
	if err != nil {
		return event, fmt.Errorf("%w (%w)", ErrLost, err)
	}
	return event, nil
}

// Close lets go of the process; init hangs up on it if it still runs.
func (p *Process) Close() { closeAll([]Stream{p.control, p.Stdin, p.Stdout, p.Stderr}) }
