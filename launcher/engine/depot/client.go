package depot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/quarantine"
)

// Client is the launcher's side of a depot. It has the methods that engine.Remote adds to a Box.
type Client struct {
	site Site
	init *link.Client

	connectionMutex sync.Mutex
	connection      *connection

	mirrors    []*mirror
	quota      *quota
	quarantine *quarantine.Store
	watcher    dirwatch.Watcher
	// downloadPending keeps the manifest and the Bases, for Recover.
	downloadPending bool

	// live ends when the box does. Its cause is errStopped, or why the synchronization has failed.
	live     context.Context
	stopLive context.CancelCauseFunc
	// liveMutex is held for reading by each user of live, and for writing to wait for them.
	liveMutex sync.RWMutex
}

var errStopped = errors.New("the box has ended")

// Connect dials, and after each drop does so again for as long as timeout.
func (s Site) Connect(timeout time.Duration) (*Client, error) {
	connection, err := s.connect(timeout)
	if err != nil {
		return nil, err
	}
	c := &Client{site: s, connection: connection, quota: &quota{limits: defaultLimits}, quarantine: quarantine.New(s.Dir)}
	c.live, c.stopLive = context.WithCancelCause(context.Background())
	return c, nil
}

func (c *Client) getConnection() *connection {
	c.connectionMutex.Lock()
	defer c.connectionMutex.Unlock()
	return c.connection
}

func (c *Client) dial() (io.ReadWriteCloser, error) { return c.getConnection().openTransfer() }

// Close disconnects, and forgets the volumes unless a download is pending.
func (c *Client) Close() {
	c.getConnection().close()
	c.stopSynchronizing()
	c.closeMirrors()
	c.watcher.Close()
	_ = c.quarantine.Close() // Download has reported any failure.
	if !c.downloadPending {
		_ = os.Remove(c.site.getManifestPath()) // first, so that no Recover finds it without its Bases
		_ = os.RemoveAll(c.site.getStateDir())
	}
}

// ErrUnsealed is Seal's error for a network that is open, or cannot be tested.
var ErrUnsealed = errors.New("the box may have a way out past the gateway")

// callBeforeStart fails if the depot has found its network open.
func (c *Client) callBeforeStart(ctx context.Context, operation op) (link.Stream, error) {
	stream, outcome, err := c.getConnection().call(ctx, operation)
	if err == nil && outcome.Breach != "" {
		err = fmt.Errorf("%w: %s", ErrUnsealed, message.Text(outcome.Breach))
	}
	return stream, err
}

// Seal returns once the depot has found no way out of its network, which the box shares.
func (c *Client) Seal(ctx context.Context) error {
	_, err := c.callBeforeStart(ctx, opSeal)
	return err
}

// Meet waits for the box's init, and then keeps the volumes in step with their sources until Download.
func (c *Client) Meet(ctx context.Context) (*link.Client, error) {
	stream, err := c.callBeforeStart(ctx, opMeet)
	if err != nil {
		return nil, err
	}
	channel, err := link.OverBytes(stream, link.Launcher)
	if err != nil {
		return nil, err
	}
	c.init = link.NewClient(channel)
	c.startSynchronizing()
	return c.init, nil
}

func (c *Client) startSynchronizing() {
	for m := range c.selectMirrors(continuous) {
		go m.remote.ForwardEvents(c.live)
		go func() {
			if err := c.whileLive(context.Background(), m.Run); errors.Is(err, filesync.ErrGrowthLimit) || errors.Is(err, filesync.ErrReplicaLost) {
				if c.stopLive(err); c.init != nil { // None of the box's further work would arrive.
					_ = c.init.Close()
				}
			}
		}()
	}
}

// whileLive calls work with a context that ends with the box, unless that has ended already.
func (c *Client) whileLive(ctx context.Context, work func(context.Context) error) error {
	c.liveMutex.RLock()
	defer c.liveMutex.RUnlock()
	if c.live.Err() != nil {
		return errStopped
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.live, cancel)()
	return work(ctx)
}

// stopSynchronizing returns once no pass is in progress.
func (c *Client) stopSynchronizing() {
	c.stopLive(errStopped)
	c.liveMutex.Lock()
	defer c.liveMutex.Unlock()
}

// Flush implements engine.Remote.
func (c *Client) Flush(ctx context.Context) error {
	done := make(chan error, 1)
	go func() { done <- c.whileLive(ctx, c.flushFiles) }() // A request outlasts ctx while the connection is down.
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Client) flushFiles(ctx context.Context) (err error) {
	for m := range c.selectMirrors(continuous) {
		err = errors.Join(err, m.Flush(ctx))
	}
	return err
}

// DownloadCommits implements engine.Remote.
func (c *Client) DownloadCommits(ctx context.Context) error {
	return c.whileLive(ctx, func(ctx context.Context) (err error) {
		for m := range c.selectMirrors(whenGitIsIdle) {
			err = errors.Join(err, m.pollGit(ctx, c.flushFiles))
		}
		return err
	})
}
