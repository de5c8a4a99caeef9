package boundary

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

func isEngineSocketName(path string) bool {
	name := filepath.Base(path)
	return strings.Contains(name, "sock") && slices.ContainsFunc([]string{"docker", "podman", "containerd", "crio", "buildkit", "libvirt"},
		func(engine string) bool { return strings.Contains(name, engine) })
}

// usualSockets lists where engines listen on a machine, for root and for the caller.
func usualSockets(home string) []string {
	var paths []string
	for _, dir := range []string{"/run", "/var/run", os.Getenv("XDG_RUNTIME_DIR")} {
		if filepath.IsAbs(dir) {
			paths = append(paths, socketsIn(dir)...)
		}
	}
	if filepath.IsAbs(home) {
		for _, dir := range []string{".docker/run", ".docker/desktop", ".colima/default", ".orbstack/run", ".rd"} {
			paths = append(paths, filepath.Join(home, dir, "docker.sock"))
		}
	}
	for _, variable := range []string{"DOCKER_HOST", "CONTAINER_HOST"} {
		if path, ok := strings.CutPrefix(os.Getenv(variable), "unix://"); ok {
			paths = append(paths, path)
		}
	}
	return paths
}

// socketsIn lists where engines would listen if dir were a run-time directory.
func socketsIn(dir string) []string {
	return []string{
		dir + "/docker.sock", dir + "/podman.sock", dir + "/containerd.sock", dir + "/crio/crio.sock",
		dir + "/podman/podman.sock", dir + "/containerd/containerd.sock",
	}
}

// boundEngineSockets lists the engine sockets that were bound in this network namespace, wherever they are.
func boundEngineSockets() []string {
	return slices.DeleteFunc(listBoundSockets(), func(path string) bool { return !isEngineSocketName(path) })
}

// listBoundSockets is empty where the kernel has no table of this network namespace's sockets.
func listBoundSockets() []string {
	table, _ := os.ReadFile("/proc/net/unix")
	var paths []string
	for line := range strings.Lines(string(table)) {
		if _, rest, ok := strings.Cut(line, " /"); ok {
			paths = append(paths, "/"+strings.TrimSpace(rest))
		}
	}
	return paths
}

// existingSockets keeps the paths that lead to a socket, with links resolved.
func existingSockets(paths []string) []string {
	var sockets []string
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
			sockets = append(sockets, fspath.Resolve(path))
		}
	}
	slices.Sort(sockets)
	return slices.Compact(sockets)
}
