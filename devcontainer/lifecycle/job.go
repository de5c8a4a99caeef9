package lifecycle

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"agentbox/launcher/inside/link"
)

// keptLines is how much of a job's output can explain its failure.
const keptLines = 40

// Job is a process in a box, with no input.
type Job struct {
	*link.Process
	// Done closes when it has ended.
	Done chan struct{}
	end  link.Event
	err  error

	mu   sync.Mutex
	tail []string
}

// Start runs a command, and hands each line of its output to show.
func Start(init *link.Client, argv, env []string, dir string, show func(line string)) (*Job, error) {
	job := &Job{}
	return job, job.start(init, link.Command{Argv: link.AsBytes(argv), Env: link.AsBytes(env), Dir: link.Bytes(dir), OneOutput: true},
		func(output io.Reader) { job.readLines(output, show) })
}

func (j *Job) start(init *link.Client, command link.Command, read func(io.Reader)) (err error) {
	if j.Process, err = init.Start(command); err != nil {
		return err
	}
	_ = j.Stdin.Close()
	j.Done = make(chan struct{})
	go func() {
		defer close(j.Done)
		defer j.Close()
		read(j.Stdout)
		for j.end, j.err = j.Next(); j.err == nil && j.end.Stopped; {
			j.end, j.err = j.Next()
		}
	}()
	return nil
}

func (j *Job) readLines(output io.Reader, show func(string)) {
	for lines := bufio.NewReader(output); ; {
		piece, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		line := string(piece)
		line = line[strings.LastIndexByte(line, '\r')+1:] // what a terminal would be left showing
		show(line)
		j.mu.Lock()
		j.tail = append(j.tail[max(0, len(j.tail)-keptLines):], line)
		j.mu.Unlock()
	}
}

// Tail is the end of the output so far.
func (j *Job) Tail() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.tail)
}

// Wait returns the exit status. If ctx ends first, the process is hung up on.
func (j *Job) Wait(ctx context.Context) (int, error) {
	select {
	case <-j.Done:
		return j.end.Status(), j.err
	case <-ctx.Done():
		j.Close()
		return 0, context.Cause(ctx)
	}
}
