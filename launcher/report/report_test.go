package report

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"agentbox/launcher/gateway"
	"agentbox/launcher/guard"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/quarantine"
)

const hostile = "``x` \x1b[2J\u202e</code></details><img src=x onerror=alert(1)> [a](http://evil.test) @team\n# EVIL\r::error::"

// fill gives every text in v the same value, and every list one entry.
func fill(v reflect.Value, text string) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), text)
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, text)
		}
	}
}

func filled(text string) *Report {
	r := new(Report)
	fill(reflect.ValueOf(r).Elem(), text)
	r.Guard.Decisions[0].Verdict, r.Ended = guard.Deny, time.Now()
	return r
}

// outsideCode drops the code spans of a line, by CommonMark's rule.
func outsideCode(line string) (outside string) {
	fences := regexp.MustCompile("`+")
	for open, from := "", 0; ; {
		at := fences.FindStringIndex(line[from:])
		if at == nil {
			return outside + line
		}
		switch fence := line[from+at[0] : from+at[1]]; {
		case open == "":
			outside, line, from, open = outside+line[:at[0]], line[at[1]:], 0, fence
		case fence == open:
			line, from, open = line[from+at[1]:], 0, ""
		default:
			from += at[1]
		}
	}
}

func TestEveryFieldStaysText(t *testing.T) {
	r := filled(hostile)
	page, err := r.HTML(nil)
	must(t, err)
	for form, text := range map[string]string{"text": r.Text(), "Markdown": r.Markdown(), "HTML": page} {
		if strings.ContainsAny(text, "\x1b\u202e\r") || strings.Contains(text, "\n# EVIL") || strings.Count(text, "evil.test") < 20 {
			t.Errorf("%s:\n%s", form, text)
		}
	}
	for line := range strings.Lines(r.Markdown()) {
		if bare := outsideCode(line); strings.Contains(bare, "evil") || strings.Contains(bare, "<img") || strings.Contains(bare, "@") || strings.Contains(bare, "EVIL") {
			t.Errorf("Markdown is live in %q", line)
		}
	}
	document, err := html.Parse(strings.NewReader(page))
	must(t, err)
	for node := range document.Descendants() {
		if node.Type == html.ElementNode && (node.Data == "img" || strings.Contains(fmt.Sprint(node.Attr), "evil")) {
			t.Errorf("the page has <%s %v>", node.Data, node.Attr)
		}
	}
}

func TestAnExposedHiddenFileIsFlagged(t *testing.T) {
	r := &Report{Run: "id", Workspace: "/project", Policy: &Policy{}, Settled: true}
	r.Git.Repos = []gitdir.RepoSummary{{Top: "/project/module", Exposed: []safefs.Path{".env"}}}
	if r.Findings = r.count(); r.Findings != (Findings{Flagged: 1}) || r.findingRows()[0].subject != "module/.env" {
		t.Errorf("found %+v: %+v", r.Findings, r.findingRows())
	}
}

func TestAFloodHidesNothingAndStaysShort(t *testing.T) {
	r := &Report{Run: "id", Policy: &Policy{}, Settled: true}
	for i := range maxListed {
		r.Network.Add(gateway.Event{Verdict: gateway.Blocked, Host: fmt.Sprint(i, strings.Repeat("`", 500)), Port: 443})
	}
	r.Files.Held = []quarantine.Item{{Path: "twice"}, {Path: "applied"}, {Path: "twice"}, {Path: "applied", State: quarantine.Applied}}
	r.Files.Stripped = append(r.Files.Stripped, "needle")
	if r.Findings = r.count(); r.Findings != (Findings{Blocked: maxListed, Held: 1, Flagged: 1}) {
		t.Errorf("found %+v", r.Findings)
	}
	if text := r.Markdown(); len(text) > 64<<10 || !strings.Contains(text, "needle") || !strings.Contains(text, "980 more") {
		t.Errorf("%d bytes:\n%.2000s", len(text), text)
	}
	if lines := r.Closing(); len(lines) > 8 || !strings.Contains(fmt.Sprint(lines), "996 more") {
		t.Errorf("closing lines: %q", lines)
	}
}

func TestFileFollowsOnlyLinksThatNoBoxMade(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, dir := range []string{"/project/sub", "/private"} {
		must(t, os.MkdirAll(top+dir, 0o700))
	}
	for link, target := range map[string]string{"/own": "project", "/project/sub/planted": "../../private", "/chain": "own/sub/planted", "/loop": "loop"} {
		must(t, os.Symlink(target, top+link))
	}
	inProject := func(dir string) bool { return dir == top+"/project" }
	for _, path := range []string{"/project/sub/planted/r", "/chain/r", "/loop/r", "/project", "/new/"} {
		if file, err := NewFile(top+path, inProject); err == nil {
			t.Errorf("%s was taken as %s", path, file)
		}
	}
	file, err := NewFile(top+"/own/new/r.json", inProject)
	must(t, err)
	must(t, file.Write(Refused(record.Result{Outcome: record.Refused})))
	if r, err := Load(top + "/project/new/r.json"); err != nil || r.Outcome != record.Refused {
		t.Errorf("read %v: %v", r, err)
	}
}
