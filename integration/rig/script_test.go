package rig

import (
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

func TestScriptsThatEscapeTheMachineAreRejected(t *testing.T) {
	for text, valid := range map[string]bool{
		"sh 'mkdir a'\nagentbox exec -- true\n-- project/a --\nexec b\n": true,
		"exec id\n":                      false,
		"box -- true\n[docker] ! cp a b": false,
		"-- /etc/hosts --\n":             false,
		"-- ../a --\n":                   false,
	} {
		if err := validateScript(txtar.Parse([]byte(text))); (err == nil) != valid {
			t.Errorf("validateScript(%q) = %v", text, err)
		}
	}
}
