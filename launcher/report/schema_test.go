package report

import (
	"encoding"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"agentbox/launcher/record"
)

var update = flag.Bool("update", false, "rewrite report.schema.json and the files in testdata")

func TestSchemaIsInStep(t *testing.T) {
	root := describe(reflect.TypeFor[Report]())
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "agentbox run report"
	root.Properties["schemaVersion"].Const = SchemaVersion
	text, err := json.MarshalIndent(root, "", "  ")
	must(t, err)
	if text = append(text, '\n'); *update {
		must(t, os.WriteFile("report.schema.json", text, 0o644))
	}
	if stored, _ := os.ReadFile("report.schema.json"); string(stored) != string(text) {
		t.Error("report.schema.json is out of date: run `go generate ./launcher/report`, and raise SchemaVersion if a field has gone or changed")
	}
	manual, err := os.ReadFile("../../docs/runs.md")
	must(t, err)
	for name := range root.Properties {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/runs.md does not describe %s", name)
		}
	}
}

type schema struct {
	Dialect    string             `json:"$schema,omitempty"`
	Title      string             `json:"title,omitempty"`
	Type       string             `json:"type"`
	Format     string             `json:"format,omitempty"`
	Const      int                `json:"const,omitempty"`
	Enum       []record.Outcome   `json:"enum,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Required   []string           `json:"required,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
}

func describe(t reflect.Type) *schema {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[record.Outcome]():
		return &schema{Type: "string", Enum: []record.Outcome{record.Exited, record.Signalled, record.TimedOut, record.Limited, record.Refused, record.Failed, Running}}
	case t == reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case t.Kind() == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &schema{Type: "string"}
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem())
	case t.Kind() == reflect.Slice:
		return &schema{Type: "array", Items: describe(t.Elem())}
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}
	case zero.CanInt(), zero.CanUint():
		return &schema{Type: "integer"}
	case zero.CanFloat():
		return &schema{Type: "number"}
	}
	object := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		if object.Properties[name] = describe(field.Type); options == "" {
			object.Required = append(object.Required, name)
		}
	}
	return object
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
