package agents

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/agents/login"
	"agentbox/launcher/gateway"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// api is the part of a vendor's host that an agent needs. Nothing else there
// is reachable, as the credential would also work for it.
type api struct {
	host string
	// regionalHosts serve the same API to the accounts that the vendor routes there.
	regionalHosts []string
	// base is the path of the usual base URL. Below it, the globs in calls take
	// any method, and those in reads only GET.
	base         string
	calls, reads []string
	// search is one more call, which opens any URL. It takes a rule that allows WebSearch.
	search string
	// baseVariable is how a caller names another base URL.
	baseVariable string
	// rewrites holds, by one of reads, a function that edits the response body.
	rewrites map[string]func(body []byte) ([]byte, error)
}

// key is one way for an agent to sign its requests.
type key struct {
	// variables are where the caller has it. The box has a placeholder in the first.
	variables []string
	// header is empty for Authorization.
	header string
	api    api
}

// longRun is how long a run with no timeout is taken to last.
const longRun = 8 * time.Hour

// ErrNoCredential says that an agent has neither a key nor a login.
var ErrNoCredential = errors.New("no credential")

// source is a key and where its secret comes from.
type source struct {
	key
	name string
	// secret is unset when the profile's credential for the variable brokeredAs has it.
	secret     gateway.Secret
	brokeredAs string
	account    *login.Account
	// placeholderSuffix carries what the agent would read from the real token.
	placeholderSuffix string
	// ends is when a fixed token says that it does.
	ends time.Time
}

// CredentialSource names the credential that the agent would use.
func (a *Adapter) CredentialSource(profile *profiles.Resolved, host plan.Host) (string, error) {
	l := &Launch{Adapter: a, Profile: profile, Host: host, plan: &plan.Plan{}}
	if l.profileConnects() {
		return "the profile", nil
	}
	if err := l.readSetup(); err != nil {
		return "", err
	}
	sources, err := l.sources()
	if err != nil {
		return "", err
	}
	return sources[0].name, nil
}

// getenv finds a variable in the profile, the agent's settings or the caller's environment.
func (l *Launch) getenv(name string) string {
	for _, entry := range l.Profile.Env {
		if value, given := strings.CutPrefix(entry, name+"="); given {
			return value
		}
	}
	return cmp.Or(l.settingsEnv[name], l.Host.Env[name])
}

func (l *Launch) profileConnects() bool {
	return len(l.keys) == 0 || len(l.choices.Hosts) > 0 || l.choices.Credential != nil
}

// connect gives the box its way to the model, and a placeholder for the credential.
func (l *Launch) connect() error {
	reachable := !l.Profile.Network.Off && l.Profile.Network.Model
	if l.Profile.Network.Off {
		l.Notices = append(l.Notices, fmt.Sprintf("the network is off, so %s cannot reach its model; `--profile strict` keeps only its model reachable", l.Name))
	}
	switch {
	case l.SignIn:
		l.subscribed = &login.Account{}
		return nil
	case l.profileConnects():
		if reachable {
			l.connectAsDeclared()
		}
		return nil
	}
	sources, err := l.sources()
	if errors.Is(err, ErrNoCredential) && (l.DryRun || l.Profile.Network.Off || l.hasFlag("--version", "--help", "-h")) {
		sources, err, reachable = []source{fixedSource(l.keys[0], "", "")}, nil, reachable && l.DryRun
	}
	for _, s := range sources {
		err = errors.Join(err, l.broker(s, reachable))
		if !s.ends.IsZero() && time.Until(s.ends) < cmp.Or(l.Profile.Limits.Timeout, longRun) {
			l.Notices = append(l.Notices, fmt.Sprintf("the token from %s is good only until %s, and nothing renews it", s.name, s.ends.Format(time.DateTime)))
		}
	}
	return err
}

func (l *Launch) connectAsDeclared() {
	l.plan.Egress.Allow = append(l.plan.Egress.Allow, l.choices.Hosts...)
	if credential := l.choices.Credential; credential != nil {
		l.plan.Egress.Allow = append(l.plan.Egress.Allow, profiles.Route{Host: credential.Host, Paths: credential.Paths})
		l.Profile.Credentials = append(l.Profile.Credentials, *credential)
	}
}

// sources finds the caller's keys, or else agentbox's own login.
func (l *Launch) sources() ([]source, error) {
	for _, name := range l.otherClouds {
		if value := l.getenv(name); !slices.Contains([]string{"", "0", "false"}, value) {
			return nil, message.WithFix(fmt.Errorf("%s sends %s to a provider that agentbox does not know", name, l.Name),
				"unset it, or describe the provider with agents.%s.hosts and .credential, and pass it in with env", l.Name)
		}
	}
	var found []source
	for _, k := range l.keys {
		if s, set := l.sourceOf(k); set {
			found = append(found, s)
		}
	}
	if found != nil && !l.everyKey {
		first := slices.IndexFunc(found, func(s source) bool { return s.brokeredAs != "" }) // the profile's
		if first < 0 {
			first = max(0, slices.IndexFunc(found, func(s source) bool { return s.name == l.prefers }))
		}
		found = found[first : first+1]
	}
	if found != nil {
		return found, nil
	}

	store := l.Logins(l.Host.Dirs)
	saved, err := store.Load()
	name := "`agentbox login " + l.Name + "`"
	switch i := slices.IndexFunc(l.keys, func(k key) bool { return k.variables[0] == saved.Variable }); {
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return nil, err
	case i >= 0:
		return []source{fixedSource(l.keys[i], name, saved.Secret)}, nil
	case err == nil && l.subscription != nil:
		session := &login.Session{Store: store}
		s := source{key: l.subscription.key, name: name, secret: gateway.Secret{Get: session.GetToken, Renew: session.RenewToken}, account: &saved.Account}
		if l.subscription.placeholderSuffix != nil {
			s.placeholderSuffix = l.subscription.placeholderSuffix(saved)
		}
		found = append(found, s)
		if s.api = l.subscription.profile; s.api.host != "" {
			found = append(found, s)
		}
		return found, nil
	}
	return nil, message.WithFix(fmt.Errorf("%s has %w", l.Name, ErrNoCredential), "run %s, or set %s", name, strings.Join(l.keys[0].variables, " or "))
}

func (l *Launch) sourceOf(k key) (_ source, set bool) {
	if i := slices.IndexFunc(k.variables, l.brokered); i >= 0 {
		k.api.baseVariable = "" // the profile's credential names its host
		return source{key: k, name: "the profile's credentials", brokeredAs: k.variables[i]}, true
	}
	names := k.variables
	if slices.Contains(names, l.prefers) {
		names = append([]string{l.prefers}, names...)
	}
	for _, name := range names {
		if secret := strings.TrimSpace(l.getenv(name)); secret != "" {
			return fixedSource(k, name, secret), true
		}
	}
	return source{}, false
}

// brokered reports whether one of the profile's credentials has its placeholder in variable.
func (l *Launch) brokered(variable string) bool {
	return slices.ContainsFunc(l.Profile.Credentials, func(c profiles.Credential) bool { return c.Env == variable })
}

// Logins is the place of the agent's login.
func (a *Adapter) Logins(dirs profiles.Dirs) login.Store {
	return login.Store{Dirs: dirs, Agent: a.Name}
}

// fixedSource is a key that nothing renews.
func fixedSource(k key, name, secret string) source {
	s := source{key: k, name: name, secret: gateway.FixedSecret(secret)}
	if end, says := login.Expiry(secret); says {
		s.ends = end
	}
	return s
}
