package profiles

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"agentbox/launcher/message"
)

// Layer names a source of settings.
type Layer string

// The layers, weakest first.
const (
	LayerBuiltIn     Layer = "built-in"
	LayerUser        Layer = "user"
	LayerProject     Layer = "project"
	LayerFile        Layer = "file"
	LayerEnvironment Layer = "environment"
	LayerFlag        Layer = "flag"
	LayerManaged     Layer = "managed"
)

// Origin says where a value was written.
type Origin struct {
	Layer Layer `json:"layer"`
	// Source is a file, a built-in profile, a variable or a flag.
	Source string `json:"source"`
	Line   int    `json:"line,omitempty"`
}

func (o Origin) String() string {
	if o.Line == 0 || o.Layer == LayerBuiltIn {
		return oneLine(o.Source)
	}
	return oneLine(o.Source) + ":" + strconv.Itoa(o.Line)
}

// wrap puts the place in front of a problem.
func (o Origin) wrap(problem error) error { return fmt.Errorf("%s: %w", o, problem) }

// withFix makes an error of a cause and the way out.
func withFix(cause, fix string) error { return message.WithFix(errors.New(cause), "%s", fix) }

// oneLine quotes text that could pass for more than one line, or for another text.
func oneLine(text string) string {
	if strings.HasPrefix(text, `"`) || !strconv.CanBackquote(text) || strings.ContainsFunc(text, isUnprintable) {
		return strconv.Quote(text)
	}
	return text
}

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }

// excerpt quotes the start of a value for a message.
func excerpt(text string) string { return fmt.Sprintf("%.80q", text) }

// Problems splits an error of this package into its separate problems.
func Problems(err error) []string {
	joined, ok := err.(interface{ Unwrap() []error })
	switch {
	case err == nil:
		return nil
	case !ok:
		return []string{err.Error()}
	}
	var problems []string
	for _, part := range joined.Unwrap() {
		problems = append(problems, Problems(part)...)
	}
	return problems
}
