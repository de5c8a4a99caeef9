package plan

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"agentbox/launcher/fspath"
)

func TestAMacBuildFindsItsLinuxTwin(t *testing.T) {
	for _, folder := range []string{"bin", "libexec"} {
		prefix := fspath.Resolve(t.TempDir())
		mac, twin := Binary{Path: prefix + "/bin/agentbox"}, filepath.Join(prefix, folder, "agentbox-linux-"+runtime.GOARCH)
		if _, err := mac.linuxTwin(); err == nil || !strings.Contains(err.Error(), "GOOS=linux") {
			t.Errorf("with no twin: %v", err)
		}
		if err := errors.Join(os.Mkdir(filepath.Dir(twin), 0o755), os.WriteFile(twin, []byte("\xcf\xfa\xed\xfe a Mac's program"), 0o755)); err != nil {
			t.Fatal(err)
		}
		if _, err := mac.linuxTwin(); err == nil || !strings.Contains(err.Error(), "not a Linux program") {
			t.Errorf("with the wrong twin: %v", err)
		}
		if runtime.GOOS != "linux" {
			continue
		}
		program, err := os.ReadFile("/proc/self/exe")
		if err := errors.Join(err, os.WriteFile(twin, program, 0o755)); err != nil {
			t.Fatal(err)
		}
		if found, err := mac.linuxTwin(); err != nil || found.Path != twin {
			t.Errorf("found %v, %v", found, err)
		}
	}
}
