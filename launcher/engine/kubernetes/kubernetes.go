// Package kubernetes runs a box as one Pod that meets the restricted Pod Security
// Standard, by driving kubectl. The Pod's second container is a depot, which is
// reached by exec alone, so nothing of a run is in a manifest's variables or in a log.
// Its image is not the box's, which therefore has no part in starting init or in testing the network.
// No file is sent before the Pod's network has been found to lead nowhere.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"agentbox/launcher/disk"
	"agentbox/launcher/engine"
	"agentbox/launcher/engine/depot"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/retry"
)

// Engine starts Pods.
type Engine struct {
	// Progress hears why a Pod is waiting.
	Progress io.Writer
	// MayCopy is asked before any file goes to the cluster.
	MayCopy func(context.Context) error
}

var _ engine.Cluster = Engine{}

type box struct {
	pod      *pod
	plan     *plan.Plan
	manifest *depot.Manifest
	depot    *depot.Client
	init     *link.Client
	image    string
}

// Start makes the Pod and copies the box's files to it.
func (e Engine) Start(ctx context.Context, p *plan.Plan, dir string) (engine.Box, error) {
	if p.Limits.Pids > 0 {
		return nil, &engine.CannotLimit{Limit: engine.LimitPids, Cause: message.WithFix(errors.New("a Pod cannot ask for one"),
			"take the limit out, and set podPidsLimit on the kubelets")}
	}
	if err := e.MayCopy(ctx); err != nil {
		return nil, err
	}
	manifest, err := depot.Pack(p, dir)
	if err != nil {
		return nil, err
	}
	b := &box{plan: p, manifest: manifest}
	if b.pod, err = newPod(p.Kubernetes, p.User.Home); err != nil {
		return nil, err
	}
	b.pod.Run, b.pod.Init, b.pod.dir = p.ID, p.Init, dir
	if err := e.start(ctx, b, dir); err != nil {
		if b.depot != nil {
			b.depot.Close()
		}
		return nil, errors.Join(err, b.pod.remove(true))
	}
	return b, nil
}

func (e Engine) start(ctx context.Context, b *box, dir string) (err error) {
	owners := b.pod.launcherAsOwner(ctx)
	if err := b.pod.create(ctx, manifests(b.plan, b.manifest, owners)); err != nil {
		return err
	}
	var running podState
	var policies []policy
	group, waiting := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		policies, err = b.pod.policies(ctx)
		b.pod.clearStopped(ctx, policies, startTimeout(b.plan))
		return err
	})
	group.Go(func() (err error) { running, err = b.pod.await(waiting, startTimeout(b.plan), e.Progress); return err })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := errors.Join(running.checkAlone(), checkNothingAllowed(policies, running.Metadata.Labels)); err != nil {
		return err
	}
	if owners != nil {
		if err := b.pod.ownPolicy(ctx, running.Metadata.UID); err != nil {
			return err
		}
	}
	b.image = running.container(boxContainer).ImageID
	if b.depot, err = e.site(b.pod, b.manifest.Programs, dir).Connect(depot.ReconnectTimeout); err != nil {
		return err
	}
	if err := b.depot.Seal(ctx); errors.Is(err, depot.ErrUnsealed) {
		return message.WithFix(fmt.Errorf("the command was not started, because %w", err),
			"use a network plugin that enforces egress policies towards the node too; on EKS, have Calico enforce them in place of the VPC CNI (see docs/kubernetes.md)")
	} else if err != nil {
		return err
	}
	if err := b.depot.Upload(ctx, b.manifest); err != nil {
		return err
	}
	meeting, cancel := context.WithTimeoutCause(ctx, time.Minute, message.WithFix(errors.New("init did not start in the Pod"),
		"use a runtime class whose containers can share a Unix socket in an emptyDir"))
	defer cancel()
	b.init, err = b.depot.Meet(meeting)
	return err
}

func startTimeout(p *plan.Plan) time.Duration {
	return cmp.Or(p.Kubernetes.StartTimeout, 10*time.Minute)
}

func (e Engine) site(p *pod, programs []depot.Program, dir string) depot.Site {
	return depot.Site{Dir: dir, Notices: e.Progress, Dial: func(ctx context.Context) (io.ReadWriteCloser, error) {
		return p.relay(ctx, programs)
	}}
}

// ImageID says which image the node has run, for a Box of this engine.
func ImageID(started engine.Box) string {
	if b, ok := started.(*box); ok {
		return b.image
	}
	return ""
}

var _ engine.Remote = (*box)(nil)

func (b *box) Init() *link.Client                        { return b.init }
func (b *box) Flush(ctx context.Context) error           { return b.depot.Flush(ctx) }
func (b *box) DownloadCommits(ctx context.Context) error { return b.depot.DownloadCommits(ctx) }

func (b *box) Close() error {
	outcome, err := b.depot.Download()
	b.depot.Close()
	if outcome != nil {
		err = errors.Join(b.explain(*outcome, err == nil), err)
	}
	if errors.Is(err, engine.ErrDownloadPending) {
		return err
	}
	return errors.Join(err, b.pod.remove(outcome != nil && outcome.Error == ""))
}

// explain says what, other than the launcher, has ended the box.
func (b *box) explain(outcome depot.Outcome, complete bool) error {
	if outcome.Breach != "" {
		return message.WithFix(fmt.Errorf("the run was stopped because its network has opened: %s", message.Text(outcome.Breach)),
			"find out what has changed in the cluster's policies or its network plugin")
	}
	if !outcome.Terminated && !outcome.Died {
		return nil
	}
	var state podState
	for range retry.For(context.Background(), 10*time.Second, 200*time.Millisecond, time.Second) { // The kubelet reports an end some time after it.
		if state, _ = b.pod.look(context.Background()); state.disruption() != nil || !outcome.Terminated && state.container(boxContainer).State.Terminated != nil {
			break
		}
	}
	switch ended := state.container(boxContainer).State.Terminated; {
	case state.disruption() != nil:
		return state.disruption()
	case outcome.Terminated:
		return errors.New("the cluster has stopped the Pod")
	case ended != nil && ended.Reason == "OOMKilled" && complete:
		return engine.ErrOutOfMemory
	}
	return nil
}

// Sweep brings back the work of a Pod whose launcher died, and removes it. It tries
// once: a cluster that has gone must not hold up every later run, and the Pod stops by itself.
func (e Engine) Sweep(_ context.Context, _, dir string) error {
	p := &pod{dir: dir}
	if err := disk.Load(p.file(), p); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	ended, err := e.site(p, nil, dir).Recover()
	if depot.MustKeep(err) {
		return err
	}
	if err := errors.Join(err, p.remove(ended)); err != nil {
		return &engine.Unrecoverable{Cause: err}
	}
	return nil
}
