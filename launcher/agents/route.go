package agents

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"agentbox/launcher/gateway"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// broker puts a placeholder in the box and, if the model is to be reachable, a route to it in the Plan.
func (l *Launch) broker(s source, reachable bool) error {
	// Even a key that was passed in with --env stays outside.
	for _, k := range l.keys {
		for _, name := range k.variables {
			if l.plan.Env[name].FromCaller {
				delete(l.plan.Env, name)
			}
		}
	}
	variable := s.variables[0]
	placeholder := gateway.Placeholder(cmp.Or(s.brokeredAs, variable)) + s.placeholderSuffix
	l.plan.Set(variable, placeholder)
	l.subscribed = s.account
	api, upstream, err := l.redirect(s.api)
	if err != nil || !reachable {
		return err
	}
	if err := l.checkHost(cmp.Or(upstream, "https://"+api.host)); err != nil {
		return err
	}
	for _, name := range append([]string{api.host}, api.regionalHosts...) {
		host := profiles.HostPattern{Name: profiles.HostName(name), Port: 443}
		paths := l.addRoutes(host, api)
		if s.brokeredAs == "" {
			l.Credentials = append(l.Credentials, gateway.Credential{Secret: s.secret, Credential: plan.Credential{
				Credential:  profiles.Credential{Env: variable, Host: host, Paths: paths, Header: s.header},
				Placeholder: placeholder, Upstream: upstream,
			}})
		}
	}
	return nil
}

// addRoutes lets the box reach api at host, and returns the allowed paths.
func (l *Launch) addRoutes(host profiles.HostPattern, api api) []string {
	calls, reads := profiles.Route{Host: host}, profiles.Route{Host: host, Methods: []string{"GET"}}
	for _, path := range api.calls {
		calls.Paths = append(calls.Paths, api.base+path)
	}
	if api.search != "" && slices.Contains(l.Profile.Permissions.Allow, "WebSearch") {
		calls.Paths = append(calls.Paths, api.base+api.search)
	}
	for _, path := range api.reads {
		reads.Paths = append(reads.Paths, api.base+path)
		if rewrite := api.rewrites[path]; rewrite != nil {
			route := profiles.Route{Host: host, Paths: []string{api.base + path}}
			l.ResponseFilters = append(l.ResponseFilters, gateway.ResponseFilter{Route: route, Rewrite: rewrite})
		}
	}
	for _, route := range []profiles.Route{calls, reads} {
		if route.Paths != nil { // no paths would mean every path
			l.plan.Egress.Allow = append(l.plan.Egress.Allow, route)
		}
	}
	return slices.Concat(calls.Paths, reads.Paths)
}

// redirect honours the caller's own base URL. The box gets a made-up name for
// it, so that it may also be on the host's loopback or a private network.
func (l *Launch) redirect(usual api) (_ api, upstream string, err error) {
	upstream = strings.TrimRight(strings.TrimSpace(l.getenv(usual.baseVariable)), "/")
	if upstream == "" || upstream == "https://"+usual.host+usual.base {
		return usual, "", nil
	}
	base, err := url.Parse(upstream)
	if err != nil || base.Scheme != "https" && base.Scheme != "http" || base.Hostname() == "" || base.User != nil || base.RawQuery != "" {
		return api{}, "", message.WithFix(fmt.Errorf("%s is not a plain http or https URL", usual.baseVariable),
			"write it like https://llm.example.com%s, with no password and no query", usual.base)
	}
	vendor, _, _ := strings.Cut(strings.ToLower(usual.baseVariable), "_")
	usual.host, usual.base = vendor+".agentbox.internal", ""
	l.plan.Set(usual.baseVariable, "https://"+usual.host)
	return usual, upstream, nil
}

// checkHost holds the model's real address against the profile and managed policy.
func (l *Launch) checkHost(baseURL string) error {
	host := profiles.HostOfURL(baseURL)
	if slices.ContainsFunc(l.Profile.Network.Deny, func(denied profiles.HostPattern) bool { return denied.Denies(host) }) {
		return message.WithFix(fmt.Errorf("%s's model is at %s, which network.deny lists", l.Name, host), "use another agent or base URL, or change the profile")
	}
	return l.Profile.Managed.CheckHost(host)
}
