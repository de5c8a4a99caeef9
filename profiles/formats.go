package profiles

import (
	"encoding"
	"math"
	"net/netip"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"

	"agentbox/profiles/rule"
)

// parse sets v from text, by v's type and the field's format.
func (p *paths) parse(text string, f field, v reflect.Value) (err error) {
	switch target := v.Addr().Interface().(type) {
	case *HostPattern:
		*target, err = ParseTypedHost(text)
	case *netip.Prefix:
		*target, err = parseRange(text)
	case *time.Duration:
		*target, err = parseDuration(text)
	case *bool:
		*target, err = parseBool(text, f.format())
	case *uint16:
		*target, err = ParsePort(text)
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
	default:
		if v.Kind() != reflect.String {
			return parseNumber(text, f.format(), v)
		}
		if choices := f.choices(); len(choices) > 0 && !slices.Contains(choices, text) {
			return withFix("unknown value "+excerpt(text), suggest(text, choices))
		}
		text, err = p.normalise(text, f.format())
		v.SetString(text)
	}
	return err
}

func isNot(text, what, fix string) error { return withFix(excerpt(text)+" is not "+what, fix) }

// normalise knows the formats that the `as` tag can give a string.
func (p *paths) normalise(text, format string) (string, error) {
	if format != "" && format != "variable" && format != "instructions" && strings.ContainsFunc(text, unicode.IsControl) {
		return "", withFix(excerpt(text)+" contains a control character", "remove it")
	}
	valid, what, fix := true, "", ""
	switch format {
	case "":
	case "root", "path":
		return p.resolve(text, p.dir)
	case "private":
		return p.resolve(text, p.content)
	case "hidden":
		return p.hidden(text)
	case "rule":
		_, err := rule.Parse(text)
		return text, err
	case "name":
		valid, what, fix = isName(text), "a name", "use letters, digits, dots, hyphens and underscores"
	case "word":
		valid, what, fix = !strings.ContainsFunc(text, unicode.IsSpace) && text[0] != '-', "one word", "remove the spaces, and any hyphen at the start"
	case "instructions":
		valid, what, fix = len(strings.Fields(text)) > 1, "Dockerfile instructions", "write the instructions themselves here, such as RUN npm install -g pnpm"
	case "variable":
		name, _, _ := strings.Cut(text, "=")
		if !isVariableName(name) || strings.ContainsRune(text, 0) {
			// The text may be a secret, so the message leaves it out.
			return "", withFix("the entry is neither NAME nor NAME=VALUE", "use letters, digits and underscores in the name, with no space before the =")
		}
	case "variableName":
		if !isVariableName(text) {
			return "", withFix("this is not the name of a variable", "give the name alone, such as GIT_TOKEN, and never the secret")
		}
	case "method":
		text = strings.ToUpper(text)
		methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "REPORT", "QUERY"}
		if !slices.Contains(methods, text) {
			return "", isNot(text, "an HTTP method", suggest(text, methods))
		}
	case "urlGlob":
		valid = text[0] == '/' && !strings.Contains(text, " ")
		what, fix = "a glob for a URL's path", "start it with a slash, as in /api/**"
	case "relativeGlob":
		text = path.Clean(text)
		valid = text[0] != '/' && text[0] != '~' && text[0] != '!' && !slices.Contains(strings.Split(text, "/"), "..")
		what, fix = "a relative glob", "write it like tools/** with no /, ~, ! or .. at the start"
	case "url":
		parsed, err := url.Parse(text)
		valid = err == nil && (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Host != ""
		what, fix = "a URL", "write it like https://example.com/approve"
	default:
		panic("profiles: no format " + format)
	}
	if !valid {
		return "", isNot(text, what, fix)
	}
	if strings.HasSuffix(format, "Glob") {
		return text, checkGlob(text)
	}
	return text, nil
}

func isPathFormat(format string) bool {
	return format == "root" || format == "path" || format == "private" || format == "hidden"
}

func isName(text string) bool {
	return text != "" && text[0] != '.' && text[0] != '-' && !strings.ContainsFunc(text, func(r rune) bool { return !isNameRune(r) })
}

func isVariableName(text string) bool {
	return isName(text) && !strings.ContainsAny(text, ".-") && !unicode.IsDigit(rune(text[0]))
}

func parseRange(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Prefix(address.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, isNot(text, "an address range", "write it like 10.20.0.0/16")
	}
	return prefix.Masked(), nil
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || duration < 0 {
		return 0, isNot(text, "a duration", "give a unit, as in 90s, 30m or 8h")
	}
	return duration, nil
}

func parseBool(text, format string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	case "disable":
		// This is how Claude Code's settings spell these switches.
		if format == "disable" {
			return true, nil
		}
	}
	return false, isNot(text, "true or false", "write one of the two")
}

// ParsePort reads a TCP port.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, isNot(text, "a port", "give one number from 1 to 65535")
	}
	return uint16(port), nil
}

func parseNumber(text, format string, v reflect.Value) error {
	switch {
	case format == "size":
		size, err := units.RAMInBytes(text)
		// Less than this is a forgotten unit.
		if err != nil || size < units.KiB && text != "0" || size > units.PiB {
			return isNot(text, "a size from 1KiB to 1PiB", "give a unit, as in 512MiB or 8GiB")
		}
		v.SetInt(size)
	case v.CanFloat():
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(number) || number < 0 || number > math.MaxInt32 {
			return isNot(text, "a number from 0 up", "write it like 2 or 1.5")
		}
		v.SetFloat(number)
	default:
		number, err := strconv.ParseUint(text, 10, v.Type().Bits()-1)
		if err != nil {
			return isNot(text, "a whole number from 0 up", "write digits only")
		}
		v.Set(reflect.ValueOf(number).Convert(v.Type()))
	}
	return nil
}

func (c Credential) validate() error {
	switch {
	case c.Env == "" && c.File == "" && c.Command == nil:
		return withFix("the entry does not say where the secret comes from", "add env, file or command")
	case c.File != "" && c.Command != nil:
		return withFix("the entry has both a file and a command", "keep one of them")
	case c.Host.Name == "":
		return withFix("the secret would go to every host", "name the host that needs it")
	}
	return nil
}
