package gitdir

import (
	"net/url"
	"slices"
	"strings"

	"agentbox/launcher/workspace/gitdir/gitconfig"
)

// Remotes lists the network URLs of the remotes and registered submodules as a
// box uses them: over HTTP(S) and without credentials. It does not read
// .gitmodules, which a box can write.
func (r *Repo) Remotes() []string {
	var urls []string
	for _, e := range r.config {
		if (e.Section == "remote" || e.Section == "submodule") && (e.Name == "url" || e.Name == "pushurl") {
			if address := boxURL(r.config, e.Value); isWeb(address) && !slices.Contains(urls, address) {
				urls = append(urls, address)
			}
		}
	}
	return urls
}

// isCredential recognises the usual ways of keeping a secret in git's config.
func isCredential(e gitconfig.Entry) bool {
	signsIn := func(address string) bool {
		parsed, err := url.Parse(address)
		return isWeb(address) && (err != nil || parsed.User != nil || parsed.RawQuery != "")
	}
	return signsIn(e.Value) || signsIn(e.Subsection) || e.Section == "credential" && strings.HasPrefix(e.Value, "!") ||
		slices.ContainsFunc([]string{"extraheader", "token", "pass", "secret"}, func(word string) bool { return strings.Contains(e.Name, word) })
}

func isWeb(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

// boxURL applies insteadOf, drops credentials and turns SSH into HTTPS. Paths
// and names of remotes stay as they are. What it cannot vouch for becomes "".
func boxURL(config gitconfig.Config, address string) string {
	address = applyInsteadOf(config, address)
	if host, path, found := strings.Cut(address, ":"); !found || strings.Contains(host, "/") {
		return address
	} else if strings.HasPrefix(path, ":") { // a remote helper, with arguments of its own
		return ""
	} else if !strings.HasPrefix(path, "//") {
		address = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	clean := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}
	switch parsed.Scheme {
	case "ssh", "git+ssh", "ssh+git", "git":
		clean.Scheme, clean.Host = "https", strings.TrimSuffix(parsed.Host, ":"+parsed.Port())
	case "https", "http", "file":
	default:
		return ""
	}
	return clean.String()
}

func applyInsteadOf(config gitconfig.Config, address string) string {
	var best gitconfig.Entry
	for _, e := range config {
		if e.Section == "url" && e.Name == "insteadof" && strings.HasPrefix(address, e.Value) && len(e.Value) > len(best.Value) {
			best = e
		}
	}
	return best.Subsection + address[len(best.Value):]
}

// overHTTPS makes SSH addresses of the remotes' hosts work in a box, wherever
// they turn up: in .gitmodules, a lock file or a command.
func overHTTPS(remotes []string) gitconfig.Config {
	var config gitconfig.Config
	for _, remote := range remotes {
		parsed, err := url.Parse(remote)
		if err != nil || parsed.Scheme != "https" {
			continue
		}
		for _, prefix := range []string{"git@" + parsed.Hostname() + ":", "ssh://git@" + parsed.Hostname() + "/"} {
			if rule := setting("url", "https://"+parsed.Host+"/", "insteadof", prefix); !slices.Contains(config, rule) {
				config = append(config, rule)
			}
		}
	}
	return config
}
