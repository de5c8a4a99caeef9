// Package mockmodel stands in for the vendors' servers. A Model plays a script
// to a real agent over the Anthropic, Bedrock, Responses, Chat Completions or Gemini API, and an OAuth
// server gives out refresh tokens that work once. Both keep what they were sent.
package mockmodel

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Done is the model's last word in every session.
const Done = "The work is finished."

// UsedPercent is how much of its limit a Claude subscription has used.
const UsedPercent = 37

// Step is one tool call.
type Step struct {
	// Shell is a line for the agent's shell tool.
	Shell string
	// Write is a file to make with the agent's own tool for that.
	Write string
	// Code is JavaScript for Codex, whose default model calls its tools that way.
	Code string
	// With none of those, Tool is called with Input: a tool of the MCP Server, if one is named.
	Server, Tool string
	Input        map[string]string
	// After is how long the model thinks first.
	After time.Duration
}

// Request is what a Model was sent.
type Request struct {
	Host, Path string
	// Credential is the key or token, whichever header carried it.
	Credential string
	Header     http.Header
	Body       string
}

// Model is an http.Handler that picks each step by counting the tool results
// in the request, so sessions may follow one another or run side by side.
type Model struct {
	Script []Step
	// Accepts, if set, says which credentials are good.
	Accepts func(credential string) bool
	// WorkspaceOrigin is where a ChatGPT account is sent for its model requests, if not to chatgpt.com.
	WorkspaceOrigin string
	// Requirements is the TOML that a ChatGPT workspace's administrator enforces on Codex.
	Requirements string

	mu       sync.Mutex
	requests []Request
	results  []string
}

// Requests lists all that were received.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Results holds what the agent reported for each step of the latest session, as JSON.
func (m *Model) Results() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.results)
}

// Saw reports whether any request held text.
func (m *Model) Saw(text string) bool {
	return slices.ContainsFunc(m.Requests(), func(r Request) bool { return strings.Contains(r.Body, text) })
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	credential := cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"),
		strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	m.mu.Lock()
	m.requests = append(m.requests, Request{Host: r.Host, Path: r.URL.Path, Credential: credential, Header: r.Header, Body: string(body)})
	m.mu.Unlock()

	switch path := r.URL.Path; {
	case m.Accepts != nil && !m.Accepts(credential):
		http.Error(w, `{"error":{"type":"authentication_error","message":"bad credential"}}`, http.StatusUnauthorized)
	case strings.HasSuffix(path, "/v1/messages"):
		sendEvents(w, m.anthropic(body)...)
	case strings.HasSuffix(path, "/invoke-with-response-stream"):
		sendBedrockEvents(w, m.anthropic(body))
	case strings.HasSuffix(path, "/chat/completions"):
		m.chatCompletions(w, body)
	case path == "/api/oauth/profile":
		sendJSON(w, object{
			"account":      object{"uuid": Account, "email": "user@example.com"},
			"organization": object{"uuid": "mock-organization", "organization_type": "claude_max", "rate_limit_tier": "default_claude_max_20x"},
		})
	case path == "/api/oauth/usage":
		sendJSON(w, object{"five_hour": object{"utilization": UsedPercent, "resets_at": time.Now().Add(time.Hour)}})
	case strings.HasSuffix(path, "/wham/config/bundle"):
		sendJSON(w, object{"requirements_toml": object{"enterprise_managed": []object{{"id": "1", "name": "policy", "contents": m.Requirements}}}})
	case strings.HasSuffix(path, "/responses"):
		m.responses(w, r, body)
	case strings.HasSuffix(path, "/accounts/check"):
		sendJSON(w, object{"accounts": []object{{"id": Account, "workspace_backend_origin": cmp.Or(m.WorkspaceOrigin, "https://chatgpt.com"), "account_routing_override": "NO_CONSTRAINT"}}})
	case strings.HasSuffix(path, "enerateContent"):
		m.gemini(w, path, body)
	case strings.HasSuffix(path, ":loadCodeAssist"):
		sendJSON(w, object{"currentTier": object{"id": "standard-tier"}, "cloudaicompanionProject": "mock-project"})
	case strings.Contains(path, "/v1internal:"):
		sendJSON(w, object{})
	default:
		http.NotFound(w, r)
	}
}

// next notes a session's results so far, and gives the step that follows them.
func (m *Model) next(results []string) (step Step, more bool) {
	m.mu.Lock()
	m.results = results
	m.mu.Unlock()
	if len(results) >= len(m.Script) {
		return Step{}, false
	}
	time.Sleep(m.Script[len(results)].After)
	return m.Script[len(results)], true
}

func readBody(r *http.Request) ([]byte, error) {
	if r.Header.Get("Content-Encoding") != "gzip" {
		return io.ReadAll(r.Body)
	}
	plain, err := gzip.NewReader(r.Body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

type object = map[string]any

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func sendJSON(w http.ResponseWriter, value object) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, encode(value))
}

func sendEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, named := event["type"]; named {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", encode(event))
	}
}
