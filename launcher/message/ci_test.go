package message

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestCommandsAreDefusedHoweverTheyAreCut(t *testing.T) {
	for given, want := range map[string]string{
		"::error::x":                       "::error_::x",
		"a\r \t\u00a0::Set-Env name=A::b":  "a\r \t\u00a0::Set-Env_ name=A::b",
		"\ufeff::add-mask::x\n::debug::y":  "\ufeff::add-mask_::x\n::debug_::y",
		"say ###[##[stop-commands]x":       "say ###[##[stop-commands_]x",
		"::x\n::group::":                   "::x\n::group_::",
		"##[\x1b[0Ksection_start:17:a\r":   "##[\x1b[0Ksection_start:1_7:a\r",
		"section_end:1:a\r\x1b[0K":         "section_end:1_:a\r\x1b[0K",
		"\xff\xfe:\x00:\x00":               "\xff_\xfe:\x00:\x00",
		"\xfe\xff\x00:":                    "\xfe_\xff\x00:",
		"\x00\x00\xfe\xff":                 "\x00\x00\xfe_\xff",
		"use std::error::Error;\n::std::x": "",
		"## [1.0]\n##[x] section_start: a": "",
		"\xff\xd8\xff\xfe":                 "",
	} {
		if want == "" {
			want = given
		}
		for cut := range len(given) {
			var d defuser
			if got := string(d.defuse(d.defuse(nil, []byte(given[:cut])), []byte(given[cut:]))); got != want {
				t.Fatalf("%q cut at %d became %q", given, cut, got)
			}
		}
	}
}

func TestACommandCannotBeSplitBetweenTwoBoxes(t *testing.T) {
	for _, command := range []string{"::add-mask::x", "##[error]x"} {
		for cut := range len(command) {
			var first, second defuser
			log := first.defuse(nil, []byte(command[:cut]))
			if first.unfinished() {
				log = append(log, '_')
			}
			if log = second.defuse(log, []byte(command[cut:])); string(log) == command {
				t.Errorf("%q passed when cut at %d", command, cut)
			}
		}
	}
}

func TestCompressedDataPassesUnchanged(t *testing.T) {
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	if !bytes.Equal(new(defuser).defuse(nil, data), data) {
		t.Error("random bytes were changed")
	}
}

func TestJSONLosesNothingAndActsOnNothing(t *testing.T) {
	const hostile = "a\x1b\u009b\x7f\u202e\U000e0041 \\##[error]\n::error::é"
	text, err := JSON(hostile, "")
	var back string
	if err != nil || json.Unmarshal(text, &back) != nil || back != hostile {
		t.Fatalf("%s came back as %q: %v", text, back, err)
	}
	if line := strings.TrimSuffix(string(text), "\n"); strings.ContainsAny(line, "\x1b\u009b\x7f\u202e\U000e0041\n") || strings.Contains(line, "##[") {
		t.Errorf("got %q", line)
	}
}
