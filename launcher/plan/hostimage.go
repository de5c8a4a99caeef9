package plan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

// systemDirs are shown whole. On most systems all but the first are links into it.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"}

// etcEntries are the only parts of /etc in the host image. The rest is where
// machines keep registry tokens, proxy passwords and keys.
var etcEntries = []string{
	"alternatives", "ld.so.cache", "ld-musl-*.path", "localtime", "os-release", "debian_version",
	"services", "protocols", "mime.types", "inputrc", "terminfo", "fonts", "manpath.config", "man_db.conf", "groff",
	"ssl/certs", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "pki/tls/openssl.cnf", "pki/java", "ca-certificates", "crypto-policies",
	"java*", "maven/m2.conf", "maven/logging", "python3*", "perl", "php", "R", "texmf", "chromium.d", "postgresql-common",
}

// systemSecrets are credential files that package managers keep under /usr.
var systemSecrets = []string{"/usr/etc/npmrc", "/usr/local/etc/npmrc", "/usr/local/etc/gitconfig", "/usr/lib/node_modules/npm/npmrc", "/usr/local/cargo/credentials.toml"}

// addHostImage makes a fresh root of the machine's programs, read-only. Nothing
// that lies in a folder of boxWritable decides what is shown.
func (p *Plan) addHostImage(host Host, boxWritable []string) {
	for _, dir := range systemDirs {
		if target, err := os.Readlink(dir); err == nil {
			p.Mounts = append(p.Mounts, Mount{Kind: Link, Source: target, Target: dir, Why: "system"})
		} else if fspath.Exists(dir) {
			p.Mounts = append(p.Mounts, Mount{Kind: System, Source: dir, Target: dir, Why: "system"})
		}
	}
	for _, path := range etcPaths() {
		p.Mounts = append(p.Mounts, Mount{Kind: System, Source: fspath.Resolve(path), Target: path, Why: "system"})
	}
	for _, path := range systemSecrets {
		if fspath.Exists(path) && inSystem(fspath.Resolve(path)) {
			p.Mounts = append(p.Mounts, Mount{Kind: HiddenFile, Target: fspath.Resolve(path), Why: "credentials"})
		}
	}
	p.Files = append(p.Files, File{Path: "/etc/nsswitch.conf", Content: "passwd: files\ngroup: files\nhosts: files dns\n"})
	p.inherit(host, "LANG", "LC_ALL", "LC_CTYPE")
	p.addToolchains(host, boxWritable)
}

func etcPaths() []string {
	etc, err := os.Open("/etc")
	if err != nil {
		return nil
	}
	defer etc.Close()
	names, _ := etc.Readdirnames(0)
	slices.Sort(names)
	var paths []string
	for _, entry := range etcEntries {
		first, rest, _ := strings.Cut(entry, "/")
		prefix, suffix, glob := strings.Cut(first, "*")
		start, _ := slices.BinarySearch(names, prefix)
		for _, name := range names[start:] {
			if !strings.HasPrefix(name, prefix) || !glob && name != first {
				break
			}
			if path := filepath.Join("/etc", name, rest); strings.HasSuffix(name, suffix) && fspath.Exists(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func inSystem(path string) bool {
	return fspath.WithinAny(path, systemDirs)
}
