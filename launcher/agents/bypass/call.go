package bypass

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"agentbox/launcher/guard/shell"
	"agentbox/launcher/jsonc"
)

// maxSettings is far above the size of any agent's settings.
const maxSettings = 4 << 20

// call is one start of a program.
type call struct {
	shell.Command
	at    Place
	args  []string
	found Findings
}

func (c *call) add(mode Mode, spelling string) {
	if mode != Prompting {
		c.found = append(c.found, Finding{mode, shell.Display(spelling)})
	}
}

// flags parses the arguments, erring towards seeing a flag.
func (c *call) flags(valued string) shell.Flags {
	var args []string
	for i, arg := range c.args {
		short := strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && !shell.OneOf(arg[:min(2, len(arg))], valued)
		switch {
		case arg == "--" && i > 0 && strings.HasPrefix(c.args[i-1], "-") && !shell.OneOf(c.args[i-1], "-p --print"):
			// After a flag this may be its value, and end nothing.
		case short && strings.ContainsAny(arg, " \n"):
			// A prompt that begins with a dash is no cluster of flags.
		case short && !strings.HasSuffix(arg, "=false"):
			letters, _, _ := strings.Cut(arg, "=")
			args = append(args, letters)
		default:
			args = append(args, arg)
		}
	}
	return shell.ParseFlags(args, valued)
}

// switches records each of the named flags that is given.
func (c *call) switches(flags shell.Flags, mode Mode, names string) {
	for name := range strings.FieldsSeq(names) {
		if flags.Has(name) {
			c.add(mode, name)
		}
	}
}

func (c *call) getenv(name string) string {
	for _, pair := range slices.Backward(slices.Concat(c.at.Env, c.Env)) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// folder is the value of variable, or else fallback under the home directory.
func (c *call) folder(variable, fallback string) string {
	return c.Path(cmp.Or(c.getenv(variable), path.Join(cmp.Or(c.getenv("HOME"), c.at.Home), fallback)))
}

// upwards gives name in dir and in each folder above it.
func upwards(dir, name string) []string {
	var files []string
	for ; path.IsAbs(dir) && dir != "/"; dir = path.Dir(dir) {
		files = append(files, path.Join(dir, name))
	}
	return files
}

func (c *call) locate(file string) string {
	if c.at.Locate == nil {
		return file
	}
	return c.at.Locate(file)
}

// read gives a settings file's content, or nil if there is no such file. A file
// that the agent could read and this cannot is recorded as a bypass.
func (c *call) read(file string) []byte {
	if !shell.Known(file) {
		c.add(Bypass, "a settings file that is known only at run time")
		return nil
	}
	here := c.locate(file)
	info, err := os.Stat(here)
	if err != nil || info.IsDir() || here == os.DevNull {
		return nil
	}
	if !info.Mode().IsRegular() || info.Size() > maxSettings {
		c.add(Bypass, "the settings in "+file+", which cannot be checked")
		return nil
	}
	opened, err := os.Open(here)
	if err != nil {
		return nil
	}
	defer opened.Close()
	content, _ := io.ReadAll(io.LimitReader(opened, maxSettings))
	return []byte(strings.TrimPrefix(string(content), "\uFEFF"))
}

// plainJSON is nil for settings that the agent could not read either.
func (c *call) plainJSON(content []byte, source string) []byte {
	plain, err := jsonc.Standard(content)
	if errors.Is(err, jsonc.ErrTooComplex) {
		c.add(Bypass, "the settings in "+source+", which cannot be checked")
	}
	return plain
}

// jsonAt gives the value under keys, or nil. Keys match exactly and the last of
// a kind wins, as in the agents' own parsers.
func jsonAt(value []byte, keys ...string) json.RawMessage {
	for _, key := range keys {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(value, &object) // What is no object has no such key.
		value = object[key]
	}
	return value
}

func jsonString(content []byte, keys ...string) string {
	var text string
	_ = json.Unmarshal(jsonAt(content, keys...), &text) // What is no string is no mode.
	return text
}
