package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"agentbox/launcher/engine/depot"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
)

// arrivalFIFO tells the depot's container that agentbox has arrived, and installedFile tells a later connection.
const (
	arrivalFIFO   = depotVolume + "/arrival"
	installedFile = depotVolume + "/installed"
)

// The script asks for each part with one byte, as sh may read ahead.
const (
	askProgram = "p"
	askConfirm = "c"
	sayReady   = "r"
)

// installScript takes agentbox from its input, unless an earlier connection brought it, and becomes the relay.
func installScript(programs []depot.Program) (string, error) {
	script := "set -e; if [ ! -e " + installedFile + " ]; then "
	for _, program := range programs {
		info, err := os.Stat(program.Source)
		if err != nil {
			return "", err
		}
		at := path.Join(depotDir, program.Path)
		script += fmt.Sprintf("mkdir -p %s; printf %s; dd bs=%d count=1 iflag=fullblock 2>/dev/null >%s; chmod 755 %[4]s; ", quote(path.Dir(at)), askProgram, info.Size(), quote(at))
	}
	// dd is content with input that is cut short, and read is not.
	return script + "printf " + askConfirm + "; read -r _; : >" + installedFile + "; echo >" + arrivalFIFO + "; fi; printf " + sayReady + `; exec "$@"`, nil
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// relay is a depot.Site's Dial.
func (p *pod) relay(ctx context.Context, programs []depot.Program) (io.ReadWriteCloser, error) {
	script, err := installScript(programs)
	if err != nil {
		return nil, depot.IsGone(err)
	}
	ours, theirs, err := link.SocketPair()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	cmd, said := p.command(ctx, append([]string{"exec", p.name(), "--stdin", "--container=" + depotContainer, "--", "sh", "-c", script, "sh"},
		depot.Argv(p.Init, depot.RelayCommand, depotDir)...)...)
	cmd.Stdin, cmd.Stdout = theirs, theirs
	conn := &execConn{Stream: ours, stop: stop}
	err = cmd.Start()
	if _ = theirs.Close(); err == nil {
		if err = install(ours, programs); err == nil {
			go func() { _ = cmd.Wait() }()
			p.reached = true
			return conn, nil
		}
	}
	_ = conn.Close()
	_ = cmd.Wait()
	return nil, p.whyNoRelay(said.String(), err)
}

func install(conn link.Stream, programs []depot.Program) error {
	for asked := make([]byte, 1); ; {
		_ = conn.SetDeadline(time.Now().Add(requestPatience))
		_, err := conn.Read(asked)
		_ = conn.SetDeadline(time.Now().Add(depot.ReconnectTimeout))
		switch {
		case err != nil:
		case string(asked) == sayReady:
			return conn.SetDeadline(time.Time{})
		case string(asked) == askConfirm:
			_, err = io.WriteString(conn, "\n")
		case string(asked) == askProgram && len(programs) > 0:
			err, programs = sendFile(conn, programs[0].Source), programs[1:]
		default:
			err = errors.New("the depot's sh gives an answer that was not asked for")
		}
		if err != nil {
			return err
		}
	}
}

func sendFile(to io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

func (p *pod) whyNoRelay(said string, symptom error) error {
	if state, err := p.look(context.Background()); err == nil && state.failure() != nil {
		return depot.IsGone(state.failure())
	}
	if strings.Contains(said, "command terminated with exit code 12") {
		return depot.IsGone(message.WithFix(fmt.Errorf("agentbox cannot be put into the Pod: %s", strings.TrimSpace(said)), fixDepot))
	}
	err := failure(said, symptom)
	if errors.Is(err, errDenied) && !p.reached { // A login that has expired since can be renewed.
		return depot.IsGone(err)
	}
	return err
}

type execConn struct {
	link.Stream
	stop context.CancelFunc
}

func (c *execConn) Close() error {
	c.stop()
	return c.Stream.Close()
}
