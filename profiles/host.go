package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// HostName is a DNS name in its one accepted spelling: lower case, ASCII, with
// no trailing dot. Only ParseHostName makes one.
type HostName string

// ParseHostName refuses whatever a resolver could read as another name or as
// an address.
func ParseHostName(text string) (HostName, error) {
	name := strings.TrimSuffix(text, ".")
	if name == "" || len(name) > 253 {
		return "", errors.New("a host name has 1 to 253 characters")
	}
	for _, r := range name {
		if !isNameRune(r) {
			return "", fmt.Errorf("a host name cannot contain %q", r)
		}
	}
	name = strings.ToLower(name)
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 {
			return "", errors.New("each part of a host name has 1 to 63 characters")
		}
	}
	last := name[strings.LastIndexByte(name, '.')+1:]
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		return "", errors.New("hosts are allowed by name, not by address")
	}
	return HostName(name), nil
}

func isNameRune(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '_' || r == '.'
}

// HostPattern matches names and ports: "example.com", "*.example.com:8443", "*".
type HostPattern struct {
	// Name is empty for "*".
	Name HostName
	// Wildcard matches the names below Name, and not Name itself.
	Wildcard bool
	// Port 0 stands for 80 and 443.
	Port uint16
}

// ParseHostPattern reads HOST[:PORT].
func ParseHostPattern(text string) (HostPattern, error) {
	var pattern HostPattern
	host, port, hasPort := strings.Cut(text, ":")
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return HostPattern{}, fmt.Errorf("%q is not a port from 1 to 65535", port)
		}
		pattern.Port = uint16(number)
	}
	if host == "*" {
		pattern.Wildcard = true
		return pattern, nil
	}
	host, pattern.Wildcard = strings.CutPrefix(host, "*.")
	var err error
	pattern.Name, err = ParseHostName(host)
	return pattern, err
}

// MatchesName reports whether the pattern covers name on some port.
func (p HostPattern) MatchesName(name HostName) bool {
	if !p.Wildcard {
		return name == p.Name
	}
	return p.Name == "" || strings.HasSuffix(string(name), "."+string(p.Name))
}

// Matches reports whether the pattern covers name and port.
func (p HostPattern) Matches(name HostName, port uint16) bool {
	return p.MatchesName(name) && (port == p.Port || p.Port == 0 && (port == 80 || port == 443))
}

func (p HostPattern) String() string {
	text := string(p.Name)
	if p.Wildcard {
		text = strings.TrimSuffix("*."+text, ".")
	}
	if p.Port != 0 {
		text += ":" + strconv.Itoa(int(p.Port))
	}
	return text
}

// MarshalText writes the pattern as users write it.
func (p HostPattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (p *HostPattern) UnmarshalText(text []byte) (err error) {
	*p, err = ParseHostPattern(string(text))
	return err
}

// covers reports whether p matches everything that other does.
func (p HostPattern) covers(other HostPattern) bool {
	if p.Port != other.Port && (p.Port != 0 || other.Port != 80 && other.Port != 443) {
		return false
	}
	if other.Wildcard {
		return p.Wildcard && (p.Name == other.Name || p.MatchesName(other.Name))
	}
	return p.MatchesName(other.Name)
}

// Denies reports whether p, as a deny rule, covers all of host. A rule without a port covers every port.
func (p HostPattern) Denies(host HostPattern) bool {
	if p.Port == 0 {
		host.Port = 0
	}
	return p.covers(host)
}

// ParseTypedHost reads HOST[:PORT] as people type it, which includes a pasted
// https://host/.
func ParseTypedHost(text string) (HostPattern, error) {
	host := strings.TrimSpace(text)
	if scheme, rest, ok := strings.Cut(host, "://"); ok {
		if !strings.EqualFold(scheme, "https") && !strings.EqualFold(scheme, "http") || strings.Contains(rest, "@") {
			return HostPattern{}, withFix("only a plain http or https URL can stand for a host", "write HOST:PORT, such as db.example.com:5432")
		}
		host = rest
	}
	host, urlPath, _ := strings.Cut(host, "/")
	pattern, err := ParseHostPattern(host)
	if err != nil {
		return HostPattern{}, withFix(fmt.Sprintf("%s: %v", excerpt(text), err), "write a name such as example.com, *.example.com or example.com:8443")
	}
	if urlPath != "" {
		return HostPattern{}, withFix(excerpt(text)+" has a path, and this names a whole host",
			fmt.Sprintf("write %s alone, or limit an allowed host with {host: %q, paths: [/some/path/**]}", pattern, pattern))
	}
	return pattern, nil
}

// HostOfURL gives the name and port that an http or https URL leads to, for
// holding against rules. The name may be an address.
func HostOfURL(address string) HostPattern {
	parsed, err := url.Parse(address)
	if err != nil {
		return HostPattern{}
	}
	usual := "443"
	if parsed.Scheme == "http" {
		usual = "80"
	}
	port, _ := strconv.ParseUint(cmp.Or(parsed.Port(), usual), 10, 16)
	return HostPattern{Name: HostName(strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")), Port: uint16(port)}
}
