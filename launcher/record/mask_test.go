package record

import (
	"strings"
	"testing"
)

func TestAnInheritedMaskReplacesEverySecret(t *testing.T) {
	var given Mask
	for name, value := range map[string]string{
		"SHORT": "debug", "TOKEN": "Tok3n-Value", "LONGER": "Tok3n-Value-and-more", "KEY": "first line of it\r\nsecond line of it\n==\n",
	} {
		given.Add(name, value)
	}
	for _, variable := range given.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	mask := InheritMask()
	if !InheritMask().IsEmpty() {
		t.Error("InheritMask left the secrets in the environment")
	}
	for text, expected := range map[string]string{
		"":                         "",
		"debug Tok3n-Valu":         "debug Tok3n-Valu",
		"Value-Tok3n":              "Value-Tok3n",
		"Tok3n-ValueTok3n-Value":   "$TOKEN$TOKEN",
		"tok3n-value.other.test":   "$TOKEN.other.test",
		"\xffTok3n-Value-and-more": "\xff$LONGER",

		"+first line of it\\r\n+second line of it\n": "+$KEY\\r\n+$KEY\n",
		"first line of it\r\nsecond line of it\n==":  "$KEY",
	} {
		if got := mask.Apply(text); got != expected {
			t.Errorf("%q became %q, not %q", text, got, expected)
		}
	}
}
