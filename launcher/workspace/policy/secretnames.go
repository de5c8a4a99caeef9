package policy

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// secretGroup is names that are hidden by default for one reason. A name matches in any case.
// It is exact, or starts or ends with a star, or has one directory in front.
type secretGroup struct {
	reason string
	names  []string
	// markers, if there are any, hide a file only if it contains one of them.
	markers []string
}

const envReason = "it sets variables, and as a rule keys"

func secretGroups() []secretGroup {
	return []secretGroup{
		{reason: envReason, names: []string{".env", ".env.*", ".env-*", ".env_*"}},
		{reason: "it is a .env file under another name", names: []string{"*.env", ".dev.vars", ".dev.vars.*", ".secrets", "local.settings.json"}},
		{reason: "direnv exports its variables, and as a rule keys", names: []string{".envrc", ".envrc.*"}},
		{reason: "it is named for secrets", names: []string{"secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", ".secrets.toml"}},
		{reason: "it has a registry's token", names: []string{".npmrc"}, markers: []string{"_auth", "_password"}},
		{reason: "it has a registry's token", names: []string{".yarnrc.yml"}, markers: []string{"npmAuthToken", "npmAuthIdent"}},
		{reason: "it has Composer's logins", names: []string{"auth.json"}, markers: []string{`"http-basic"`, `"github-oauth"`, `"gitlab-token"`, `"bearer"`}},
		{reason: "it stores logins", names: []string{".netrc", "_netrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token", ".s3cfg", ".sentryclirc"}},
		{reason: "Terraform keeps secrets there in plain text", names: []string{"*.tfvars", "*.tfvars.json", "*.tfstate"}},
		{reason: "it is a private key", names: []string{"*.key", "*.p8", "*.ppk", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}},
		{reason: "it is a private key", names: []string{"*.pem"}, markers: []string{"PRIVATE KEY"}},
		{reason: "it is a key store", names: []string{"*.p12", "*.pfx", "*.jks", "*.keystore"}},
		{reason: "it has a cloud's or a cluster's credentials", names: []string{
			"credentials.json", "service-account.json", "serviceaccountkey.json", "kubeconfig", "*.kubeconfig",
			".aws/credentials", ".docker/config.json", ".kube/config",
		}},
	}
}

// templateWords mark a name such as .env.example as one that is meant to be shared.
var templateWords = []string{"example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"}

// publicNames match a pattern, and belong to a toolchain that breaks without them.
var publicNames = []string{"go.env"}

// copySuffixes are what editors and people append to a file's name for a copy of it.
var copySuffixes = []string{"~", "#", ".swp", ".swo", ".bak", ".backup", ".old", ".orig", ".save", ".tmp", "___jb_tmp___", "___jb_old___", "-wal", "-shm", "-journal"}

// originalNames lists the files that name could be a copy of.
func originalNames(name string) (originals []string) {
	for _, suffix := range copySuffixes {
		if len(name) <= len(suffix) || name[len(name)-1] != suffix[len(suffix)-1] || !strings.HasSuffix(name, suffix) {
			continue
		}
		original := strings.TrimPrefix(strings.TrimSuffix(name, suffix), "#")
		originals = append(append(originals, original), originalNames(original)...)
		if undotted, dotted := strings.CutPrefix(original, "."); dotted && strings.HasPrefix(suffix, ".sw") {
			originals = append(append(originals, undotted), originalNames(undotted)...)
		}
	}
	return originals
}

type secretPattern struct {
	*secretGroup
	dir, prefix, suffix string
}

// secretPatterns has few candidates for most names, as it is asked about every file of a tree.
type secretPatterns struct {
	byName, byExtension map[string][]secretPattern
	byPrefix            []secretPattern
}

var secretIndex = sync.OnceValue(func() *secretPatterns {
	index := &secretPatterns{byName: map[string][]secretPattern{}, byExtension: map[string][]secretPattern{}}
	for _, group := range secretGroups() {
		for _, name := range group.names {
			if suffix, found := strings.CutPrefix(name, "*"); found {
				index.byExtension[extension(suffix)] = append(index.byExtension[extension(suffix)], secretPattern{secretGroup: &group, suffix: suffix})
			} else if prefix, found := strings.CutSuffix(name, "*"); found {
				index.byPrefix = append(index.byPrefix, secretPattern{secretGroup: &group, prefix: prefix})
			} else if dir, base, nested := strings.Cut(name, "/"); nested {
				index.byName[base] = append(index.byName[base], secretPattern{secretGroup: &group, dir: "/" + dir})
			} else {
				index.byName[name] = append(index.byName[name], secretPattern{secretGroup: &group})
			}
		}
	}
	return index
})

func extension(name string) string { return name[max(strings.LastIndexByte(name, '.'), 0):] }

// findSecretGroup is nil unless the entry name of the directory dir, or the file that it is a copy of, has a secret's name.
func findSecretGroup(dir, name string) *secretGroup {
	name = fold(name)
	group := secretIndex().find(dir, name)
	for _, original := range originalNames(name) {
		if group == nil {
			group = secretIndex().find(dir, original)
		}
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(".-_~", r) }
	if group == nil || slices.Contains(publicNames, name) || slices.ContainsFunc(strings.FieldsFunc(name, isSeparator), func(word string) bool { return slices.Contains(templateWords, word) }) {
		return nil
	}
	return group
}

func (x *secretPatterns) find(dir, name string) *secretGroup {
	candidates := [3][]secretPattern{x.byName[name], 2: x.byExtension[extension(name)]}
	if strings.HasPrefix(name, ".") {
		candidates[1] = x.byPrefix
	}
	for _, patterns := range candidates {
		for _, p := range patterns {
			if strings.HasPrefix(name, p.prefix) && strings.HasSuffix(name, p.suffix) && strings.HasSuffix(strings.TrimSuffix(dir, "/"), p.dir) {
				return p.secretGroup
			}
		}
	}
	return nil
}

// matchesContent takes a file that is too large to have been read for a secret. A value that only names a variable is none.
func (g *secretGroup) matchesContent(data []byte) bool {
	if len(g.markers) == 0 || data == nil {
		return true
	}
	data = bytes.ReplaceAll(data, []byte{0}, nil) // Windows PowerShell writes UTF-16.
	for line := range bytes.Lines(data) {
		for _, marker := range g.markers {
			if _, value, found := bytes.Cut(line, []byte(marker)); found && !namesVariable(value) {
				return true
			}
		}
	}
	return false
}

// namesVariable recognises the rest of a line such as _authToken=${NPM_TOKEN}.
func namesVariable(rest []byte) bool {
	value := bytes.Trim(rest[bytes.IndexAny(rest, "=:")+1:], " \t\r\n\"'")
	return bytes.HasPrefix(value, []byte("${")) && bytes.IndexAny(value, "}-") == len(value)-1
}
