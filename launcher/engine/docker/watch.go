package docker

import (
	"context"
	"fmt"
	"time"

	"github.com/containerd/errdefs"

	"agentbox/launcher/message"
)

const daemonPollInterval = 500 * time.Millisecond

// watchDaemon ends the box if the daemon dies. The container and a link over a Unix socket
// both outlive a killed daemon, so only the end of the attached streams shows it. It returns a
// function that stops the watch and gives the reason why it ended the box, or nil.
func (b *box) watchDaemon() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- b.waitForDaemonLoss(ctx) }()
	return func() error {
		cancel()
		return <-result
	}
}

func (b *box) waitForDaemonLoss(ctx context.Context) error {
	select {
	case <-b.ended:
	case <-ctx.Done():
		return nil
	}
	// A daemon with live-restore, or a proxy, can drop the streams and still manage the container.
	for {
		select {
		case <-time.After(daemonPollInterval):
		case <-ctx.Done():
			return nil
		}
		_, err := b.ContainerInspect(ctx, b.name)
		if ctx.Err() != nil || errdefs.IsNotFound(err) {
			return nil
		}
		if err != nil {
			_ = b.client.Close() // init then kills every process in the box
			return message.WithFix(fmt.Errorf("the docker engine's daemon stopped during the run: %w", err),
				"start the daemon and run this again; the edits so far are kept")
		}
	}
}
