package docker

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"

	"agentbox/launcher/engine"
	"agentbox/launcher/engine/depot"
	"agentbox/launcher/inside"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/retry"
)

// errCannotSee sends a run on to a depot.
var errCannotSee = errors.New("the Docker daemon does not see the files that agentbox sees")

func depotName(id string) string { return engine.ContainerName(id) + "-depot" }

// remoteBox has its mounts from the volume of a second container, the depot.
type remoteBox struct {
	*box
	id       string
	manifest *depot.Manifest
	depot    *depot.Client
}

func (e Engine) startRemote(ctx context.Context, p *plan.Plan, dir string) (engine.Box, error) {
	d, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	b := &remoteBox{box: newBox(d, p), id: p.ID}
	if err := e.furnish(ctx, b, p, dir); err != nil {
		return nil, errors.Join(err, b.removeDepot(), b.discard())
	}
	return b, nil
}

func (e Engine) furnish(ctx context.Context, b *remoteBox, p *plan.Plan, dir string) (err error) {
	if b.manifest, err = depot.Pack(p, dir); err != nil {
		return err
	}
	onDaemon, err := e.startDepot(ctx, b, p, dir)
	if err != nil {
		return err
	}
	if b.depot, err = e.site(b.daemon, p.ID, dir).Connect(depot.ReconnectTimeout); err != nil {
		return err
	}
	if err := b.depot.Upload(ctx, b.manifest); err != nil {
		return err
	}
	mounts := slices.Clone(b.manifest.Mounts)
	for _, program := range b.manifest.Programs { // for anchorInit
		mounts = append(mounts, plan.Mount{Kind: plan.System, Source: program.Path, Target: program.Target})
	}
	for i, m := range mounts {
		mounts[i].Source = path.Join(onDaemon, m.Source)
	}
	if err := e.create(ctx, b.box, p, mounts, inside.AtDepot, dir); err != nil {
		return err
	}
	b.elsewhere = b.depot.Meet
	if err := b.launch(ctx); err != nil {
		return err
	}
	return b.confirmMounts(ctx, mounts, nil, p, true)
}

// startDepot returns where the depot's files are on the daemon's machine.
func (e Engine) startDepot(ctx context.Context, b *remoteBox, p *plan.Plan, dir string) (string, error) {
	kind, err := b.flavour(ctx)
	if err != nil {
		return "", err
	} else if kind.podman { // it would look for the seccomp filter among its own files
		return "", message.WithFix(errors.New("this Podman does not see the files that agentbox sees, and only Docker can be sent a copy"),
			"use a Podman on this machine, a Docker daemon, or `--engine native`")
	}
	if err := kind.checkLimits(p.Limits); err != nil { // before any file is sent
		return "", err
	}
	volume, name := engine.Anchor(), depotName(p.ID)
	config, host := containerConfig(p, inside.AtDepot), hostConfig(p, nil)
	config.Entrypoint = depot.Argv(p.Init, depot.Command, path.Join(volume, depot.FilesDir))
	host.Resources, host.AutoRemove = container.Resources{}, false // Stopped, it still has the work.
	host.Mounts = []mount.Mount{{Type: mount.TypeVolume, Target: volume, VolumeOptions: &mount.VolumeOptions{NoCopy: true}}}
	if err := (flavour{}).adapt(config, host, p, dir); err != nil {
		return "", err
	}
	if _, err := e.createFromImage(ctx, b.daemon, p, name, config, host); err != nil {
		return "", err
	}
	archive, to := io.Pipe()
	defer archive.Close()
	go func() { _ = to.CloseWithError(writePrograms(to, b.manifest.Programs, p.User)) }()
	err = b.CopyToContainer(ctx, name, volume, archive, container.CopyToContainerOptions{})
	if err == nil {
		err = b.ContainerStart(ctx, name, container.StartOptions{})
	}
	var started container.InspectResponse
	if err == nil {
		started, err = b.ContainerInspect(ctx, name)
	}
	at := slices.IndexFunc(started.Mounts, func(m container.MountPoint) bool { return m.Destination == volume })
	if at < 0 {
		return "", message.WithFix(fmt.Errorf("cannot start the container that holds the box's files: %w", err),
			"use a daemon and an image for this machine's architecture, and see `agentbox doctor`")
	}
	return path.Join(started.Mounts[at].Source, depot.FilesDir), nil
}

// writePrograms makes the tar archive that starts a depot's volume off.
func writePrograms(to io.Writer, programs []depot.Program, user plan.User) error {
	buffered := bufio.NewWriterSize(to, 1<<20)
	archive := tar.NewWriter(buffered)
	header := func(kind byte, name string, size int64) error {
		return archive.WriteHeader(&tar.Header{Typeflag: kind, Name: path.Join(depot.FilesDir, name), Size: size, Mode: 0o755, Uid: user.UID, Gid: user.GID})
	}
	folder := ""
	for part := range strings.SplitSeq("./"+path.Dir(programs[0].Path), "/") {
		folder = path.Join(folder, part)
		if err := header(tar.TypeDir, folder, 0); err != nil {
			return err
		}
	}
	for _, program := range programs {
		content, err := os.ReadFile(program.Source)
		if err == nil {
			err = header(tar.TypeReg, program.Path, int64(len(content)))
		}
		if err == nil {
			_, err = archive.Write(content)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

func (e Engine) site(d daemon, id, dir string) depot.Site {
	return depot.Site{Dir: dir, Notices: e.Progress, Dial: func(ctx context.Context) (io.ReadWriteCloser, error) {
		return d.relay(ctx, depotName(id))
	}, Revive: func() error {
		return d.acrossRestart(depot.ReconnectTimeout, func(ctx context.Context) error { return d.ContainerStart(ctx, depotName(id), container.StartOptions{}) })
	}}
}

// acrossRestart repeats a request for as long as the daemon is away. One that
// is shutting down may fail in any way, so a ping decides whether to go on.
func (d daemon) acrossRestart(patience time.Duration, request func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	failures := 0
	for range retry.Until(ctx, time.Second, time.Second) {
		if err = request(ctx); err == nil || errdefs.IsNotFound(err) {
			break
		}
		if _, away := d.Ping(ctx); away == nil {
			if failures++; failures == 15 { // A shutdown gives containers ten seconds.
				break
			}
		}
	}
	return err
}

// relay reaches a depot through an exec, whose streams no log keeps.
func (d daemon) relay(ctx context.Context, name string) (io.ReadWriteCloser, error) {
	found, err := d.ContainerInspect(ctx, name)
	if errdefs.IsNotFound(err) || err == nil && !found.State.Running {
		return nil, depot.IsGone(errors.New("the container that held the box's files has stopped"))
	} else if err != nil {
		return nil, err
	}
	argv := slices.Clone([]string(found.Config.Entrypoint))
	argv[len(argv)-2] = depot.RelayCommand
	created, err := d.ContainerExecCreate(ctx, name, container.ExecOptions{Cmd: argv, AttachStdin: true, AttachStdout: true})
	if err != nil {
		return nil, err
	}
	attached, err := d.ContainerExecAttach(ctx, created.ID, container.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	output, toOutput := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(toOutput, io.Discard, attached.Reader)
		_ = toOutput.CloseWithError(err)
	}()
	return relayStreams{attachedStreams{output, attached}}, nil
}

type relayStreams struct{ attachedStreams }

func (s relayStreams) Close() error {
	return errors.Join(s.PipeReader.Close(), s.attached.Conn.Close())
}

// meetElsewhere gives up when the container ends.
func (b *box) meetElsewhere(ctx context.Context) (*link.Client, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-b.ended
		cancel(errors.Join(errors.New("init did not start in the container"), b.lastWords()))
	}()
	return b.elsewhere(ctx)
}

var _ engine.Remote = (*remoteBox)(nil)

func (b *remoteBox) Flush(ctx context.Context) error           { return b.depot.Flush(ctx) }
func (b *remoteBox) DownloadCommits(ctx context.Context) error { return b.depot.DownloadCommits(ctx) }

func (b *remoteBox) Close() error {
	_, err := b.depot.Download()
	b.limitsMemory = b.limitsMemory && err == nil // That verdict would take the place of this error.
	// The box's mounts lie in the depot's volume, so the box goes first.
	if err = errors.Join(err, b.box.Close()); errors.Is(err, engine.ErrDownloadPending) {
		b.depot.Close()
		return err
	}
	return errors.Join(err, b.removeDepot())
}

func (b *remoteBox) removeDepot() error {
	if b.depot != nil {
		b.depot.Close()
	}
	defer b.daemon.Close()
	return b.acrossRestart(removalPatience, func(ctx context.Context) error { return b.remove(ctx, depotName(b.id)) })
}
