package gateway

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// presentation is the way in which a request shows a token.
type presentation struct {
	header, scheme, token string
	// The Basic scheme has the token as the password of user, or as the user.
	user   string
	asUser bool
}

func present(header, value string) presentation {
	shown := presentation{header: header, token: value}
	if scheme, token, ok := strings.Cut(value, " "); ok {
		shown.scheme, shown.token = scheme, strings.TrimSpace(token)
	}
	if user, password, ok := (&http.Request{Header: http.Header{"Authorization": {value}}}).BasicAuth(); ok {
		shown.user, shown.token = user, password
		if password == "" || password == "x-oauth-basic" {
			shown.user, shown.token, shown.asUser = "", user, true
		}
	}
	return shown
}

// credentialHeaders are those in which services take a token.
func credentialHeaders(keys []*key) []string {
	headers := []string{
		"Authorization", "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Auth-Token",
		"X-Access-Token", "X-Api-Token", "Private-Token", "Job-Token", "Deploy-Token",
	}
	for _, key := range keys {
		if key.Header != "" {
			headers = append(headers, http.CanonicalHeaderKey(key.Header))
		}
	}
	return headers
}

// takeTokens removes every token from the request, and returns them.
func takeTokens(request *http.Request, keys []*key) (shown []presentation) {
	headers := credentialHeaders(keys)
	for name, values := range request.Header {
		// Behind CGI and Rack, an underscore is the same as a dash.
		if header := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")); slices.Contains(headers, header) || slices.Contains(headers, name) {
			for _, value := range values {
				shown = append(shown, present(name, value))
			}
			delete(request.Header, name)
		}
	}
	request.Header.Del("Cookie") // a session is a credential too
	return append(shown, takeQueryTokens(request.URL, keys)...)
}

func takeQueryTokens(address *url.URL, keys []*key) (shown []presentation) {
	parameters := []string{"access_token", "private_token", "job_token", "api_key", "apikey", "api-key", "client_secret"}
	if slices.ContainsFunc(keys, func(k *key) bool { return strings.EqualFold(k.Header, "X-Goog-Api-Key") }) {
		parameters = append(parameters, "key", "$key")
	}
	var kept []string
	for pair := range strings.SplitSeq(address.RawQuery, "&") {
		before := len(shown)
		for part := range strings.SplitSeq(pair, ";") { // older servers split there too
			name, value, _ := strings.Cut(part, "=")
			if name, _ = url.QueryUnescape(name); slices.Contains(parameters, strings.ToLower(name)) {
				shown = append(shown, presentation{token: value})
			}
		}
		if len(shown) == before {
			kept = append(kept, pair)
		}
	}
	address.RawQuery = strings.Join(kept, "&")
	return shown
}
