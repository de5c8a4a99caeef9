package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html"
	"io"
	"strings"
	"time"

	"agentbox/launcher/message"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/review"
)

//go:embed page.css
var style string

// maxPatch bounds the diff in a page.
const maxPatch = 4 << 20

// page is written by hand: html/template would add to the start of every run.
// Text from a report enters it only through escape.
type page struct {
	strings.Builder
	// mask is for what comes from the run's logs and files. The report has been masked already.
	mask func(string) string
}

func escape(untrusted string) string { return html.EscapeString(message.Text(untrusted)) }

// HTML is the report as one page that has no script and loads nothing. The
// timeline's events and the diff come from run, which may be nil.
func (r *Report) HTML(run *record.Run) (string, error) {
	details, err := r.readDetails(run)
	if err != nil {
		return "", err
	}
	p := &page{}
	headline, mood := r.headline()
	fmt.Fprintf(p, `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%[1]s</title>
<style>%[2]s</style>
<main>
<header class="%[3]s"><p>%[1]s</p><h1>%[4]s</h1></header>
`, html.EscapeString(r.title()), style, mood, headline)
	sections := r.sections()
	for _, s := range sections {
		if !s.background {
			p.section(s)
		}
	}
	p.WriteString(details)
	for _, s := range sections {
		if s.background {
			p.section(s)
		}
	}
	return p.String() + "</main>\n</html>\n", nil
}

// renderDetails returns the HTML of the timeline and the diff. The run may be nil.
func (r *Report) renderDetails(run *record.Run, mask func(string) string) (string, error) {
	events, err := r.timeline(run)
	if err != nil {
		return "", err
	}
	p := &page{mask: mask}
	p.timeline(r, events)
	if run != nil && r.Files.Changed()+r.Findings.Held > 0 {
		p.diff(run)
	}
	return p.String(), nil
}

func (p *page) open(title string, unfolded bool) {
	fmt.Fprintf(p, "<details%s><summary><h2>%s</h2></summary>\n", when(unfolded, " open"), title)
}

func (p *page) section(s section) {
	p.open(s.title, !s.background)
	p.WriteString("<div class=rows><table>\n")
	for _, row := range s.rows {
		p.row("", row)
	}
	p.WriteString("</table></div></details>\n")
}

func (p *page) row(firstCell string, r row) {
	fmt.Fprintf(p, "<tr class=%s>%s<th><span>%s</span><td>%s <span class=detail>%s</span>\n",
		r.tone, firstCell, r.label, when(r.subject != "", "<code>"+escape(r.subject)+"</code>"), escape(r.detail))
}

func (p *page) timeline(r *Report, t *timeline) {
	p.open("Timeline", true)
	span := max(t.moments[len(t.moments)-1].time.Sub(r.Started), time.Millisecond)
	p.WriteString("<div class=strip aria-hidden=true>")
	for _, m := range t.moments {
		fmt.Fprintf(p, `<i class=%s style="left:%.2f%%"></i>`, m.tone, 100*min(max(m.time.Sub(r.Started).Seconds()/span.Seconds(), 0), 1))
	}
	p.WriteString("</div>\n<div class=rows><table>\n")
	for _, m := range t.moments {
		m.subject, m.detail = p.mask(m.subject), join(" ", p.mask(m.detail), when(m.count > 1, "("+times(m.count)+")"))
		p.row("<td class=time>"+m.time.Local().Format(time.TimeOnly), m.row)
	}
	p.WriteString("</table></div>\n")
	if t.dropped > 0 {
		fmt.Fprintf(p, "<p class=note>%d later events are left out.</p>\n", t.dropped)
	}
	p.WriteString("</details>\n")
}

// patchBuffer refuses what would take it past maxPatch.
type patchBuffer struct{ text bytes.Buffer }

func (b *patchBuffer) Write(more []byte) (int, error) {
	if b.text.Len()+len(more) > maxPatch {
		return 0, io.ErrShortWrite
	}
	return b.text.Write(more)
}

func (p *page) diff(run *record.Run) {
	p.open("Diff", true)
	defer p.WriteString("</details>\n")
	changes, err := review.Open(run)
	if err != nil {
		fmt.Fprintf(p, "<p class=note>%s</p>\n", escape(p.mask(err.Error())))
		return
	}
	defer changes.Close()
	if !changes.Checkpoint {
		p.WriteString("<p class=note>The run has no checkpoint, so only held items can be shown.</p>\n")
	}
	var patch patchBuffer
	err = changes.WritePatch(&patch)
	masked := p.mask(patch.text.String())
	if masked != patch.text.String() {
		p.WriteString("<p class=note>A value that was passed in stands in these files or their names. It is shown here as <code>$NAME</code>.</p>\n")
	}
	p.patch(masked)
	if err != nil {
		fmt.Fprintf(p, "<p class=note>The diff is cut short here. <code>agentbox diff %s</code> has the rest.</p>\n", escape(run.ID))
	}
}

// patch shows each file's lines under its name. A line of a file always starts
// with a sign or a space, so none can pass for a heading.
func (p *page) patch(text string) {
	heldFor, closing, header := "", "", 0
	for line := range strings.Lines(text) {
		line = html.EscapeString(strings.TrimSuffix(line, "\n"))
		header--
		if name, starts := strings.CutPrefix(line, "=== "); starts {
			fmt.Fprintf(p, "%s<details class=file open><summary><code>%s</code> <span class=held>%s</span></summary><pre>", closing, name, heldFor)
			heldFor, closing, header = "", "</pre></details>\n", 3
		} else if strings.HasPrefix(line, "held, ") {
			heldFor = strings.TrimSuffix(line, ":")
		} else if repeatsName := strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ "); line != "" && (header <= 0 || !repeatsName) {
			fmt.Fprintf(p, "<span%s>%s</span>", map[byte]string{'+': " class=add", '-': " class=del", '@': " class=hunk"}[line[0]], line)
		}
	}
	p.WriteString(closing)
}
