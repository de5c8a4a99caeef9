package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"agentbox/launcher/engine"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

type box struct {
	daemon
	name         string
	limitsMemory bool
	// listener takes init's call; without one the link runs over the attached streams.
	listener *net.UnixListener
	// elsewhere, if set, meets init in place of both.
	elsewhere func(context.Context) (*link.Client, error)
	client    *link.Client
	// stopWatch is watchDaemon's result. It is nil for a box that can outlast a restart of the daemon.
	stopWatch func() error

	attached types.HijackedResponse
	// ended closes when the container's output does. From then on, said is what init wrote as it failed.
	ended chan struct{}
	said  message.Head
}

const maxSaid = 2048

func newBox(d daemon, p *plan.Plan) *box {
	return &box{daemon: d, name: engine.ContainerName(p.ID), limitsMemory: p.Limits.Memory > 0, said: message.Head{Limit: maxSaid}}
}

// launch starts the created container and meets its init.
func (b *box) launch(ctx context.Context) error {
	var err error
	b.attached, err = b.ContainerAttach(ctx, b.name, container.AttachOptions{Stream: true, Stdin: b.listener == nil && b.elsewhere == nil, Stdout: true, Stderr: true})
	if err != nil {
		return fmt.Errorf("cannot attach to the container: %w", err)
	}
	output, toOutput := io.Pipe()
	b.ended = make(chan struct{})
	go func() {
		_, _ = stdcopy.StdCopy(toOutput, &b.said, b.attached.Reader)
		_ = toOutput.Close()
		close(b.ended)
		if b.listener != nil {
			_ = b.listener.Close()
		}
	}()
	if err := b.ContainerStart(ctx, b.name, container.StartOptions{}); err != nil {
		return message.WithFix(fmt.Errorf("cannot start the container: %w", err), "see `agentbox doctor`")
	}
	if b.elsewhere != nil {
		go func() { _, _ = io.Copy(io.Discard, output) }()
		b.client, err = b.meetElsewhere(ctx)
		return err
	}
	channel, err := b.meetInit(ctx, output)
	if err != nil {
		return err
	}
	b.client = link.NewClient(channel)
	return nil
}

func (b *box) meetInit(ctx context.Context, output *io.PipeReader) (link.Link, error) {
	if b.listener == nil {
		return link.OverBytes(attachedStreams{output, b.attached}, link.Launcher)
	}
	go func() { _, _ = io.Copy(io.Discard, output) }()
	defer context.AfterFunc(ctx, func() { _ = b.listener.Close() })()
	conn, err := b.listener.AcceptUnix()
	if err != nil {
		return nil, message.WithFix(errors.Join(errors.New("init did not start in the container"), b.lastWords()),
			"use an image for this machine's architecture")
	}
	return link.OverSocket(conn), nil
}

type attachedStreams struct {
	*io.PipeReader
	attached types.HijackedResponse
}

func (s attachedStreams) Write(data []byte) (int, error) { return s.attached.Conn.Write(data) }

func (s attachedStreams) Close() error {
	return errors.Join(s.PipeReader.Close(), s.attached.CloseWrite())
}

func (b *box) lastWords() error {
	select {
	case <-b.ended:
		if text := strings.TrimSpace(b.said.String()); text != "" {
			return fmt.Errorf("init said: %s", text)
		}
	default:
	}
	return nil
}

func (b *box) Init() *link.Client { return b.client }

func (b *box) Close() error {
	_ = b.client.Close()
	if b.stopWatch != nil {
		if daemonLost := b.stopWatch(); daemonLost != nil {
			b.attached.Close()
			return errors.Join(daemonLost, b.daemon.Close()) // The daemon applies AutoRemove when it starts again.
		}
	}
	select {
	case <-b.ended:
	case <-time.After(2 * time.Second):
	}
	var killed error
	if b.limitsMemory {
		killed = b.outOfMemory()
	}
	return errors.Join(killed, b.lastWords(), b.discard())
}

func (b *box) discard() error {
	defer b.daemon.Close()
	if b.attached.Conn != nil {
		defer b.attached.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), removalPatience)
	defer cancel()
	return b.remove(ctx, b.name)
}
