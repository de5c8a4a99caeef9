package integration

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
)

func TestRunEndsWhenDaemonIsKilled(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	startDaemon := ownDaemon(t, m)
	reapDaemon := startDaemon()
	m.Command("docker", "import", "--change", "ENV PATH=/bin", rig.Cache("images", "busybox.tar"), "busybox:own").OK()
	sleep := uniqueSleep()
	run := m.Agentbox("run", "--engine", "docker", "--image", "busybox:own", "--bypass", "--report", "r.json", "sh", "-c", sleep+" & "+interruptedWork).Start()
	run.Stdout.WaitFor("up")

	pidText, err := os.ReadFile(strings.TrimSuffix(strings.TrimPrefix(m.Env["DOCKER_HOST"], "unix://"), "sock") + "pid")
	rig.Check(t, err)
	daemonPID, err := strconv.Atoi(strings.TrimSpace(string(pidText)))
	rig.Check(t, err)
	rig.Check(t, syscall.Kill(daemonPID, syscall.SIGKILL))
	reapDaemon()

	run.Wait().ExpectStatus(125).ExpectStderr("daemon stopped during the run", "fix: start the daemon")
	if pids := rig.Running(sleep); len(pids) > 0 {
		t.Errorf("processes %v of the box outlived the run", pids)
	}
	expectNothingLostOrLeft(t, m, expectReport(t, m, "r.json", record.Failed, 125))
	startDaemon()
	rig.WaitUntil(t, "the container's removal", func() bool { return m.Command("docker", "ps", "-aq").OK() == "" })
}

// delayContainerCreation puts a proxy before the machine's daemon. The proxy sends the name in a create
// request on names, and forwards the request once resume is closed, whether or not its client is connected.
func delayContainerCreation(t *testing.T, m *rig.Machine, resume <-chan struct{}) (names <-chan string) {
	socket := m.Dir + "/proxy.sock"
	listener, err := net.Listen("unix", socket)
	rig.Check(t, err)
	rig.Check(t, os.Chmod(socket, 0o666))
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", strings.TrimPrefix(rig.DockerHost(), "unix://"))
		}},
	}
	requested := make(chan string, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/containers/create") {
			// A slow daemon has validated the mounts before the run's cleanup removes their sources. So this body has none.
			const body = `{"Image": "` + rig.BusyboxImage + `", "Cmd": ["true"]}`
			request = request.WithContext(t.Context())
			request.Body, request.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
			requested <- request.URL.Query().Get("name")
			<-resume
		}
		proxy.ServeHTTP(w, request)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	m.Env["DOCKER_HOST"] = "unix://" + socket
	return requested
}

func TestNextCommandRemovesContainerCreatedAfterLauncherExited(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, rig.Docker)
			resume := make(chan struct{})
			names := delayContainerCreation(t, m, resume)
			run := m.BoxSh("true", "--bypass").Start()
			name := <-names
			containerExists := func() bool { return m.Command("docker", "inspect", name).Run().Status == 0 }

			run.Signal(signal)
			run.Wait().ExpectFailure()
			m.Agentbox("stop").OK() // returns once the run is finalized, before its container exists
			close(resume)
			rig.WaitUntil(t, "the container's creation", containerExists)
			m.Agentbox("ps").OK()
			if containerExists() {
				t.Errorf("container %s is left", name)
			}
		})
	}
}
