package gateway

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"agentbox/profiles"
)

// admits reports whether a rule's methods and paths cover the request.
func admits(route profiles.Route, request *http.Request) bool {
	if !matchesPath(route.Paths, request.URL) {
		return false
	}
	return route.Methods == nil || !slices.ContainsFunc(methodsOf(request), func(method string) bool {
		return !slices.Contains(route.Methods, method) && (method != http.MethodHead || !slices.Contains(route.Methods, http.MethodGet))
	})
}

// methodsOf lists every method that a server might take the request for. A
// read that can carry data out, in a body or a WebSocket, counts as a POST too.
func methodsOf(request *http.Request) []string {
	methods := []string{request.Method}
	for _, override := range []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		methods = append(methods, request.Header[override]...)
	}
	methods = append(methods, request.URL.Query()["_method"]...)
	if isRead(request.Method) && request.ContentLength != 0 || isWebSocket(request) {
		methods = append(methods, http.MethodPost)
	}
	return methods
}

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func isWebSocket(request *http.Request) bool {
	return strings.EqualFold(request.Header.Get("Upgrade"), "websocket")
}

// matchesPath is true for no globs. A path that servers read in different ways matches no glob.
func matchesPath(globs []string, address *url.URL) bool {
	if globs == nil {
		return true
	}
	path, plain := plainPath(address)
	return plain && slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) })
}

// hasEscapedSlash finds a path that has more segments behind a front end that decodes it.
func hasEscapedSlash(address *url.URL) bool {
	return strings.Contains(strings.ToLower(address.EscapedPath()), "%2f")
}

// plainPath decodes a path, but for escaped slashes, which separate nothing.
// It is plain unless some server would find dot segments or a second escape in it.
func plainPath(address *url.URL) (path string, plain bool) {
	decoded := strings.ToLower(address.Path)
	if !strings.HasPrefix(decoded, "/") || strings.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r == '\\' }) ||
		slices.ContainsFunc([]string{"//", "%2e", "%2f", "%5c", "%25"}, func(s string) bool { return strings.Contains(decoded, s) }) {
		return "", false
	}
	for segment := range strings.SplitSeq(decoded, "/") {
		if name, _, _ := strings.Cut(segment, ";"); name == "." || name == ".." {
			return "", false
		}
	}
	path, err := url.PathUnescape(strings.NewReplacer("%2F", "%252F", "%2f", "%252F").Replace(address.EscapedPath()))
	return path, err == nil
}
