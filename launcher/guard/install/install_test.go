package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/launcher/guard"
)

func targetWith(t *testing.T, content string) Target {
	dir := t.TempDir()
	target := Target{guard.Claude, filepath.Join(dir, "settings.json"), filepath.Join(dir, "state", "backup")}
	must(t, os.WriteFile(target.Path, []byte(content), 0o640))
	return target
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, target Target) string {
	t.Helper()
	content, err := os.ReadFile(target.Path)
	must(t, err)
	return string(content)
}

func TestUninstallRestoresTheSettings(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	for _, before := range []string{
		`{"z": 1, "a": 12345678901234567890}`,
		"\ufeff{\r\n\t\"z\": \"é <&>\"\r\n}\r\n",
		"{\n  // mine\n  \"z\": 1\n}\n",
		`{"z": 1, "hooks": {"Stop": []}}`,
		`{"z": 1, "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "mine"}]}]}}`,
	} {
		target := targetWith(t, before)
		must(t, target.Install("/old/agentbox"))
		must(t, target.Install("/new/agentbox"))
		if got := read(t, target); strings.Count(got, " hook claude") != 1 || !strings.Contains(got, "/new/") {
			t.Errorf("installed twice: %s", got)
		}
		if removed, err := target.Uninstall(); !removed || err != nil || read(t, target) != before {
			t.Errorf("got %q, %v; want %q", read(t, target), err, before)
		}

		must(t, target.Install("/new/agentbox"))
		must(t, os.WriteFile(target.Path, []byte(strings.Replace(read(t, target), `"z"`, `"edited"`, 1)), 0))
		_, err := target.Uninstall()
		must(t, err)
		if got, want := read(t, target), strings.Replace(before, `"z"`, `"edited"`, 1); squeeze(got) != squeeze(want) {
			t.Errorf("after an edit: got %q, want %q", got, want)
		}
		if info, err := os.Stat(target.Path); err != nil || info.Mode().Perm()&0o600 != 0o600 || info.Mode().Perm()&0o007 != 0 {
			t.Error(info.Mode(), err)
		}
	}
}

func TestLeavesAFileThatItCannotRead(t *testing.T) {
	for _, before := range []string{`{"a":`, `[]`, `{"hooks": 1}`, `{"hooks": []}`, `{"hooks": {"PreToolUse": {}}}`} {
		target := targetWith(t, before)
		if err := target.Install("/bin/agentbox"); err == nil || read(t, target) != before {
			t.Errorf("%s: got %v, and %s", before, err, read(t, target))
		}
	}
}
