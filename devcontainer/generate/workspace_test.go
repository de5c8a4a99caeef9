package generate

import (
	"slices"
	"strings"
	"testing"
)

func TestRelativizeGlob(t *testing.T) {
	for pattern, expected := range map[string][]string{
		"/home/me/app/secrets/*": {"secrets/*"},
		"/home/*/app/key":        {"key"},
		"/home/me/**/*.pem":      {"**/*.pem"},
		"/**/app/key":            {"**/app/key", "key"},
		"/home/me/other/key":     nil,
		"/home/me/application/x": nil,
	} {
		actual := relativizeGlob(strings.Split(pattern, "/"), strings.Split("/home/me/app", "/"))
		if !slices.Equal(actual, expected) {
			t.Errorf("relativizeGlob(%q) = %q, expected %q", pattern, actual, expected)
		}
	}
}
