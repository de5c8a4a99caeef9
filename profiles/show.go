package profiles

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"text/tabwriter"
)

//go:generate go test -run TestSchemaIsInStep . -update

// Schema is the JSON Schema of a profile's file.
//
//go:embed agentbox.schema.json
var Schema string

// Print writes a table of the settings and their origins.
func (r *Resolved) Print(out io.Writer) error {
	fmt.Fprintf(out, "profile %s in %s\n\n", r.Name, oneLine(r.Workspace))
	buffered := bufio.NewWriter(out) // a table writes each cell by itself
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	// The value comes last, since one long value would push a later column away.
	fmt.Fprintln(table, "KEY\tLAYER\tSOURCE\tVALUE")
	for _, s := range r.Settings {
		origin := s.Origin
		origin.Source = r.shorten(origin.Source)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.Key, origin.Layer, origin, s.Value)
	}
	ceiling := reflect.ValueOf(r.Managed.Ceiling)
	for _, f := range fieldsOf(ceiling.Type()) {
		if v := ceiling.FieldByIndex(f.Index); !v.IsZero() {
			fmt.Fprintf(table, "ceiling.%s\t%s\t%s\t%v\n", f.name, LayerManaged, r.Managed.path, v)
		}
	}
	return errors.Join(table.Flush(), buffered.Flush())
}

func (r *Resolved) shorten(path string) string {
	if rest, ok := strings.CutPrefix(path, r.Workspace+"/"); ok {
		return rest
	}
	if rest, ok := strings.CutPrefix(path, r.home+"/"); ok {
		return "~/" + rest
	}
	return path
}

// String lists everything that widens, and marks what is not trusted yet.
func (t Trust) String() string {
	if len(t.Widenings) == 0 {
		return "Nothing here widens the box, so there is nothing to trust.\n"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s widens the box:\n", t.subject())
	for _, w := range missingFrom(t.Pending, t.Widenings) {
		fmt.Fprintf(&text, "  trusted  %s\n", w)
	}
	for _, w := range t.Pending {
		fmt.Fprintf(&text, "  new      %s\n", w)
	}
	return text.String()
}

func (t Trust) subject() string { return oneLine(strings.Join(t.Files, " with ")) }
