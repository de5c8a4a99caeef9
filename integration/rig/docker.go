package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// The images that the suite's Docker daemon has. Their user is root.
const (
	BusyboxImage = "agentbox-test/busybox:latest"
	ScratchImage = "agentbox-test/scratch:latest" // only cat, echo, id and true in /bin
	MuslImage    = "agentbox-test/musl:latest"    // busybox, and /bin/hello linked with musl
	DebianImage  = "agentbox-test/debian:latest"  // git, curl, Node, npm, Python, ripgrep and jq
	NodeImage    = "node:26-bookworm-slim"        // DebianImage, standing in for the base of the default image
)

// dockerGroup may use the daemon's socket.
const dockerGroup = 4243

// UseDocker lets the caller use the suite's Docker daemon, which starts on first use.
// A machine with the Docker engine has this already.
func (m *Machine) UseDocker() {
	m.t.Helper()
	Program(m.t, "dockerd")
	Program(m.t, "docker")
	installed(m.t, "images", "images")
	Check(m.t, startDocker())
	m.Env["DOCKER_HOST"] = DockerHost()
	m.Groups = append(m.Groups, dockerGroup)
}

// DockerHost is the address of the suite's daemon. It is not the default
// one, so that a machine has no daemon until it asks for one.
func DockerHost() string { return "unix:///run/docker-test.sock" }

// stopDocker lets a daemon leave its data in order for the next run.
var stopDocker = func() {}

var startDocker = sync.OnceValue(func() error {
	if _, err := theInternet(); err != nil { // it also brings loopback up
		return err
	}
	data, err := lockData("docker")
	if err != nil {
		return err
	}
	mark := importMark(data)
	if exists(mark) {
		if err := runDaemon(data); err != nil {
			return err
		}
		return resetDocker()
	}
	if err := errors.Join(os.RemoveAll(data), runDaemon(data)); err != nil {
		return err
	}
	if err := importImages(); err != nil {
		return err
	}
	return os.WriteFile(mark, nil, 0o644)
})

// lockData picks a data folder that no other run of the suite is using.
// The folders are kept, because importing the images takes a while.
func lockData(daemon string) (string, error) {
	if err := os.MkdirAll(Cache(daemon), 0o755); err != nil {
		return "", err
	}
	for n := 0; ; n++ {
		data := Cache(daemon, strconv.Itoa(n))
		lock, err := syscall.Open(data+".lock", syscall.O_CREAT|syscall.O_CLOEXEC, 0o600) // held until the suite ends
		if err != nil {
			return "", err
		}
		if err := syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return data, err
		}
	}
}

func runDaemon(data string) error {
	if err := os.WriteFile(scratch("dockerd.json"), []byte("{}"), 0o644); err != nil {
		return err
	}
	daemon := exec.Command("dockerd", "--config-file", scratch("dockerd.json"), "--data-root", data,
		"--host", DockerHost(), "--group", strconv.Itoa(dockerGroup), "--exec-opt", "native.cgroupdriver=cgroupfs",
		"--bridge", "none", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--shutdown-timeout", "1")
	daemon.Env = []string{"PATH=" + os.Getenv("PATH")}
	exited, err := launch("dockerd", daemon, func() error {
		if _, err := os.Stat(strings.TrimPrefix(DockerHost(), "unix://")); err != nil {
			return err
		}
		_, err := docker("version")
		return err
	})
	if err == nil {
		stopDocker = func() {
			_ = removeContainers()
			_ = daemon.Process.Signal(syscall.SIGTERM)
			poll(func() bool { return isClosed(exited) })
		}
	}
	return err
}

// launch starts a daemon, which ends with the suite at the latest, and waits until it is ready.
func launch(name string, daemon *exec.Cmd, ready func() error) (exited chan struct{}, err error) {
	log, err := os.Create(scratch(name + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	daemon.Stdout, daemon.Stderr = log, log
	if err := daemon.Start(); err != nil {
		return nil, err
	}
	exited = make(chan struct{})
	go func() {
		_ = daemon.Wait()
		close(exited)
	}()
	poll(func() bool {
		err = ready()
		return err == nil || isClosed(exited)
	})
	if err != nil {
		err = fmt.Errorf("%s did not start: %w\n%s", name, err, tail(string(must(os.ReadFile(log.Name())))))
	}
	return exited, err
}

// importMark is made last, so that data from other images or a broken import is not reused.
func importMark(data string) string {
	return filepath.Join(data, fmt.Sprintf("imported-%d", must(os.Stat(Cache("images", "made-from"))).ModTime().Unix()))
}

var importedImages = map[string]string{
	BusyboxImage: "busybox.tar", ScratchImage: "scratch.tar", MuslImage: "musl.tar", DebianImage: "debian.tar",
}

const imagePath = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func importImages() error {
	for image, archive := range importedImages {
		if _, err := docker("import", "--change", imagePath, Cache("images", archive), image); err != nil {
			return err
		}
	}
	_, err := docker("tag", DebianImage, NodeImage)
	return err
}

// resetDocker removes what an earlier run left, so that every run starts the same.
func resetDocker() error {
	if err := removeContainers(); err != nil {
		return err
	}
	tags, err := docker("images", "--filter", "dangling=false", "--format", "{{.Repository}}:{{.Tag}}")
	tags = slices.DeleteFunc(tags, func(tag string) bool { return tag == NodeImage || importedImages[tag] != "" })
	volumes, volumesErr := docker("volume", "ls", "--quiet")
	err = errors.Join(err, volumesErr, dockerRemove("image", tags), dockerRemove("volume", volumes))
	_, pruneErr := docker("system", "prune", "--force")
	return errors.Join(err, pruneErr)
}

func removeContainers() error {
	containers, err := docker("ps", "--all", "--quiet")
	return errors.Join(err, dockerRemove("container", containers))
}

func dockerRemove(kind string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	_, err := docker(append([]string{kind, "rm", "--force"}, names...)...)
	return err
}

// docker runs the client as root, and returns the words that it printed.
func docker(args ...string) ([]string, error) {
	cmd := exec.Command("docker", args...)
	cmd.Env = []string{"DOCKER_HOST=" + DockerHost(), "DOCKER_CONFIG=" + scratch("docker-config")}
	out, err := output(cmd)
	return strings.Fields(out), err
}
