package docker

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/docker/docker/client"

	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// sshDialer makes each connection as the docker command does: ssh runs `docker system dial-stdio` on the other machine.
func sshDialer(host string) (client.Opt, error) {
	address, err := url.Parse(host)
	if err != nil || address.Hostname() == "" || strings.Trim(address.Path, "/") != "" {
		return nil, errors.New("an SSH address is written ssh://[USER@]HOST[:PORT]")
	}
	// With no terminal of its own, ssh is not reached by Ctrl-C, and cannot ask for anything.
	args := []string{"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15"}
	// A Host block written for interactive logins must not replace the command or open ports for each connection.
	args = append(args, "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes", "-o", "PermitLocalCommand=no")
	if user := address.User.Username(); user != "" {
		args = append(args, "-l", user)
	}
	if port := address.Port(); port != "" {
		args = append(args, "-p", port)
	}
	args = append(args, "--", address.Hostname(), "docker", "system", "dial-stdio")
	program, err := systemSSH()
	return client.WithDialContext(func(context.Context, string, string) (net.Conn, error) {
		ours, theirs, err := link.SocketPair()
		if err != nil {
			return nil, err
		}
		defer theirs.Close()
		conn := &sshConn{UnixConn: ours, ended: make(chan struct{}), said: message.Head{Limit: maxSaid}}
		ssh := exec.Command(program, args...)
		ssh.Stdin, ssh.Stdout, ssh.Stderr, ssh.SysProcAttr = theirs, theirs, &conn.said, &syscall.SysProcAttr{Setsid: true}
		if err := ssh.Start(); err != nil {
			return nil, errors.Join(err, ours.Close())
		}
		conn.ssh = ssh
		go func() {
			_ = ssh.Wait()
			close(conn.ended)
		}()
		return conn, nil
	}), err
}

// systemSSH ignores PATH, which may still have a folder that a box can write.
func systemSSH() (string, error) {
	for _, dir := range filepath.SplitList(plan.DefaultPath) {
		if program, err := exec.LookPath(filepath.Join(dir, "ssh")); err == nil {
			return program, nil
		}
	}
	return "", errors.New("there is no ssh in " + plan.DefaultPath)
}

// sshConn gives ssh's own words as the reason for an early end.
type sshConn struct {
	*net.UnixConn
	ssh   *exec.Cmd
	ended chan struct{}
	said  message.Head
}

func (c *sshConn) Read(buffer []byte) (int, error) {
	n, err := c.UnixConn.Read(buffer)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		if <-c.ended; !c.ssh.ProcessState.Success() {
			err = errors.New("ssh: " + strings.TrimSpace(c.said.String()))
		}
	}
	return n, err
}

func (c *sshConn) Close() error {
	_ = c.ssh.Process.Kill()
	return c.UnixConn.Close()
}
