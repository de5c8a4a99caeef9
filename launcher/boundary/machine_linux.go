package boundary

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/profiles"
)

func measureMachine() Machine {
	m := Machine{Service: systemService(), Declared: isDeclared()}
	if isCIService(m.Service) {
		m.Ancestors = ancestors()
	}
	m.Virtual = (m.Declared || isCIService(m.Service)) && isVirtual()
	return m
}

func isDeclared() bool {
	for path := profiles.ManagedFile; path != "/"; path = filepath.Dir(path) {
		var info unix.Stat_t
		if unix.Stat(path, &info) != nil || info.Uid != 0 || info.Mode&0o022 != 0 {
			return false
		}
	}
	managed, err := profiles.LoadManaged()
	return err == nil && managed.Boundary == "virtual-machine"
}

func systemService() string {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		if service, ok := strings.CutPrefix(line, "0::/system.slice/"); ok {
			return strings.TrimSpace(service)
		}
	}
	return ""
}

// ancestors names the parent, its parent and so on.
func ancestors() []string {
	var names []string
	for pid := strconv.Itoa(os.Getppid()); len(names) < 100; {
		// The line reads "pid (name) state parent ...", and a name may hold anything.
		stat := readLine("/proc/" + pid + "/stat")
		start, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
		fields := strings.Fields(stat[end+1:])
		if start < 0 || end < start || len(fields) < 2 {
			break
		}
		names, pid = append(names, stat[start+1:end]), fields[1]
	}
	return names
}

// isVirtual looks for a hypervisor's devices, and then for the processor's flag.
func isVirtual() bool {
	for _, bus := range []string{"virtio", "vmbus", "xen"} {
		if devices, _ := os.ReadDir("/sys/bus/" + bus + "/devices"); len(devices) > 0 {
			return true
		}
	}
	return anyRow("/proc/cpuinfo", func(row []string) bool { return slices.Contains(row, "hypervisor") })
}
