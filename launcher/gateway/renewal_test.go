package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"agentbox/profiles"
)

func TestRequestIsResentOnceAfterA401(t *testing.T) {
	prompt := strings.Repeat("x", 2*exemptBytes)
	for name, c := range map[string]struct {
		renewed                              string
		renewErr                             error
		streamed                             bool
		bufferedBytes                        int64
		expectedStatus, expectedRequestCount int
	}{
		"accepted":       {renewed: "accepted-token", expectedStatus: 200, expectedRequestCount: 2},
		"rejected again": {renewed: "other-token", expectedStatus: 401, expectedRequestCount: 2},
		"unchanged":      {renewed: secret, expectedStatus: 401, expectedRequestCount: 1},
		"streamed body":  {renewed: "accepted-token", streamed: true, expectedStatus: 401, expectedRequestCount: 1},
		"buffer full":    {renewed: "accepted-token", bufferedBytes: maxReplayBytes, expectedStatus: 401, expectedRequestCount: 1},
		"transient":      {renewErr: errors.New("outage"), expectedStatus: 502, expectedRequestCount: 1},
		"permanent":      {renewErr: ErrRevoked, expectedStatus: 403, expectedRequestCount: 1},
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " http2=", http2), func(t *testing.T) {
				var requestCount, renewalCount atomic.Int32
				b := withCredential(t, func(w http.ResponseWriter, r *http.Request) {
					requestCount.Add(1)
					if body, _ := io.ReadAll(r.Body); string(body) != prompt {
						t.Errorf("the server got %d bytes, expected %d", len(body), len(prompt))
					}
					if r.Header.Get("X-Api-Key") != "accepted-token" {
						w.WriteHeader(http.StatusUnauthorized)
					}
					fmt.Fprint(w, r.Header.Get("X-Api-Key"))
				})
				b.budget.usedBytes.Store(c.bufferedBytes)
				b.keys[0].secret.Renew = func(context.Context, string) (string, error) {
					renewalCount.Add(1)
					return c.renewed, c.renewErr
				}
				var body io.Reader = strings.NewReader(prompt)
				if c.streamed {
					body = io.MultiReader(body)
				}
				response := b.send(http2, "POST", "/", body)
				defer response.Body.Close()
				echo, _ := io.ReadAll(response.Body)
				if response.StatusCode != c.expectedStatus || int(requestCount.Load()) != c.expectedRequestCount || renewalCount.Load() != 1 {
					t.Errorf("status %d after %d requests and %d renewals", response.StatusCode, requestCount.Load(), renewalCount.Load())
				}
				if strings.Contains(string(echo), "-token") || strings.Contains(string(echo), secret) {
					t.Errorf("the box got %q", echo)
				}
			})
		}
	}
}

func TestRejectedOutputRerunsACredentialCommandOnce(t *testing.T) {
	counter := filepath.Join(t.TempDir(), "counter")
	check(t, os.WriteFile(counter, nil, 0o600))
	source, err := commandSecret([]string{"sh", "-c", `printf x >> "$0"; cat "$0"`, counter}, nil)
	check(t, err)
	token, err := source.Get(t.Context())
	for range 3 {
		check(t, err)
		token, err = source.Renew(t.Context(), token)
	}
	if token != "xx" {
		t.Errorf("got %q, %v; expected the output of the second run", token, err)
	}
}

func TestResponseFilterFailsClosedOnItsRouteOnly(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.RawQuery) })
	b.responseFilters = []ResponseFilter{{
		Route: profiles.Route{Host: pattern(t, site), Paths: []string{"/filtered"}},
		Rewrite: func(body []byte) ([]byte, error) {
			if string(body) == "invalid" {
				return nil, errors.New("syntax error")
			}
			return append(body, " rewritten"...), nil
		},
	}}
	for path, expected := range map[string]string{
		"/filtered?valid": "200 valid rewritten", "/other?invalid": "200 invalid",
		"/filtered?invalid": "502 agentbox could not reach " + site + ": cannot check the response to /filtered: syntax error",
	} {
		response := b.send(false, "GET", path, nil)
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if actual := fmt.Sprintf("%d %s", response.StatusCode, bytes.TrimSpace(body)); actual != expected {
			t.Errorf("%s gave %q, expected %q", path, actual, expected)
		}
	}
}
