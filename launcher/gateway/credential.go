package gateway

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"agentbox/launcher/gateway/mask"
	"agentbox/launcher/plan"
)

// key is a credential at work.
type key struct {
	plan.Credential
	secret   Secret
	upstream *url.URL

	mu   sync.Mutex
	sent mask.Set
}

func newKeys(credentials []plan.Credential, secrets map[string]Secret) ([]*key, error) {
	keys := make([]*key, len(credentials))
	for i, credential := range credentials {
		keys[i] = &key{Credential: credential, secret: secrets[credential.Placeholder]}
		if keys[i].secret.Get == nil || credential.Placeholder == "" {
			return nil, fmt.Errorf("the credential for %s has no secret", credential.Host)
		}
		if credential.Upstream != "" {
			var err error
			if keys[i].upstream, err = url.Parse(credential.Upstream); err != nil {
				return nil, fmt.Errorf("the base URL for %s is not a URL", credential.Host)
			}
		}
	}
	return keys, nil
}

func (k *key) label() string { return cmp.Or(k.Env, k.Host.String()) }

func (g *Gateway) keysFor(t target) (keys []*key) {
	for _, key := range g.keys {
		if key.Host.Matches(t.name, t.port) {
			keys = append(keys, key)
		}
	}
	return keys
}

// chooseKey finds the request's credential. One of the box's own making is refused:
// with it, the box could store the user's code in a stranger's account.
func (x *exchange) chooseKey() *refusal {
	keys := x.keysFor(x.target)
	if len(keys) == 0 {
		return nil
	} else if strings.EqualFold(x.request.Method, http.MethodTrace) {
		return blocked("TRACE would send the credential back", "")
	}
	keysHere := slices.DeleteFunc(slices.Clone(keys), func(k *key) bool { return !matchesPath(k.Paths, x.request.URL) })
	for _, shown := range takeTokens(x.request, keys) {
		owns := func(k *key) bool { return k.Placeholder == shown.token }
		switch {
		case shown.token == "", mask.Covered(shown.token), isLFSDownload(x.request):
			// Git's LFS sends the token that the server gave it: an echo of ours, or one made from it.
		case !slices.ContainsFunc(keys, owns):
			return blocked("it carries a credential other than the one that agentbox holds for this host", "")
		case !x.secure:
			return blocked("a credential is sent only over HTTPS", "")
		case x.key == nil && slices.ContainsFunc(keysHere, owns):
			x.key, x.shown = keysHere[slices.IndexFunc(keysHere, owns)], shown
		}
	}
	if x.key == nil && x.secure && len(keysHere) > 0 {
		x.key = keysHere[0]
	}
	return nil
}

// checkSecret validates the result of k.secret.Get or Renew, and names the credential in its error.
func (k *key) checkSecret(secret string, err error) (string, error) {
	if err != nil {
		return "", fmt.Errorf("the secret for %s is unavailable: %w", k.label(), err)
	} else if secret == "" {
		return "", errors.New("the secret for " + k.label() + " is empty")
	}
	return secret, nil
}

// addTo puts secret where the box had the placeholder, or else where the host expects it.
func (k *key) addTo(request *http.Request, shown presentation, secret string) {
	switch {
	case shown.header != "":
	case k.Header != "" && !strings.EqualFold(k.Header, "Authorization"):
		shown = presentation{header: k.Header}
	case isGit(request.URL):
		shown = presentation{header: "Authorization", scheme: "Basic", user: gitUser(request.URL.Hostname())}
	default:
		shown = presentation{header: "Authorization", scheme: "Bearer"}
	}
	value := secret
	if strings.EqualFold(shown.scheme, "Basic") && (shown.user != "" || shown.asUser) {
		if value = shown.user + ":" + secret; shown.asUser {
			value = secret + ":"
		}
		value = base64.StdEncoding.EncodeToString([]byte(value))
	}
	k.remember(secret)
	request.Header.Set(shown.header, strings.TrimSpace(shown.scheme+" "+value))
}

// maxSpellings covers the last few secrets of a login that is renewed.
const maxSpellings = 32

func (k *key) remember(secret string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.ContainsFunc(k.sent, func(known []byte) bool { return string(known) == secret }) {
		k.sent = slices.Concat(mask.Of(secret), k.sent[:min(len(k.sent), maxSpellings)])
	}
}

func (k *key) spellings() mask.Set {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sent
}
