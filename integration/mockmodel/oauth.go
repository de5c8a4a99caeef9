package mockmodel

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"
)

// What the OAuth server knows of its one user.
const (
	// Code is the authorization code that a person would paste.
	Code    = "mock-code"
	Account = "mock-account"
	// TokenMark is in every access and refresh token, so that a search finds any.
	TokenMark = "real-token-"
)

// OAuth is the sign-in server of all three vendors.
type OAuth struct {
	// Lifetime is how long a renewed access token is good for. The first has an
	// hour, or the agent would renew it while it signs in.
	Lifetime time.Duration
	// Plan, Residency and FedRAMP describe the ChatGPT account. The default plan is pro.
	Plan, Residency string
	FedRAMP         bool

	mu      sync.Mutex
	expires map[string]time.Time
	// clients maps each unspent refresh token to the client that it was given to.
	clients          map[string]client
	renewed, refused int
}

type client struct {
	ID     string `json:"client_id"`
	Secret string `json:"client_secret"`
}

// Accepts reports whether token is an access token that is still good.
func (o *OAuth) Accepts(token string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Now().Before(o.expires[token])
}

// RevokeAccessTokens invalidates every access token before its expiry. Refresh tokens stay valid.
func (o *OAuth) RevokeAccessTokens() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.expires)
}

// RevokeRefreshTokens invalidates every refresh token.
func (o *OAuth) RevokeRefreshTokens() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.clients)
}

// Renewals counts the refresh tokens that were honoured, and those that were
// refused as spent, unknown or another client's.
func (o *OAuth) Renewals() (renewed, refused int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.renewed, o.refused
}

func (o *OAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/deviceauth/usercode"):
		sendJSON(w, object{"device_auth_id": "device", "user_code": "MOCK-CODE", "interval": "1"})
	case strings.HasSuffix(path, "/deviceauth/token"):
		sendJSON(w, object{"authorization_code": Code, "code_challenge": "challenge", "code_verifier": "verifier"})
	case strings.HasSuffix(path, "/token"):
		o.token(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (o *OAuth) token(w http.ResponseWriter, r *http.Request) {
	var request struct {
		client
		Code    string `json:"code"`
		Refresh string `json:"refresh_token"`
	}
	if strings.Contains(r.Header.Get("Content-Type"), "json") {
		_ = json.NewDecoder(r.Body).Decode(&request)
	} else {
		request.client = client{r.FormValue("client_id"), r.FormValue("client_secret")}
		request.Code, request.Refresh = r.FormValue("code"), r.FormValue("refresh_token")
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	if o.clients == nil {
		o.clients, o.expires = map[string]client{}, map[string]time.Time{}
	}
	lifetime := time.Hour
	if owner, unspent := o.clients[request.Refresh]; unspent && owner == request.client {
		delete(o.clients, request.Refresh)
		lifetime = o.Lifetime
		o.renewed++
	} else if request.Code != Code {
		if request.Refresh != "" { // Codex also tries to trade its ID token for a key
			o.refused++
		}
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	expiry := time.Now().Add(lifetime)
	const chatGPTClaims = "https://api.openai.com/auth"
	accessClaims := object{"exp": expiry.Unix(), chatGPTClaims: object{"chatgpt_compute_residency": cmp.Or(o.Residency, "no_constraint")}}
	access, refresh := jwt(accessClaims, TokenMark+rand.Text()), TokenMark+rand.Text()
	o.expires[access], o.clients[refresh] = expiry, request.client
	sendJSON(w, object{
		"access_token": access, "refresh_token": refresh, "expires_in": int(lifetime.Seconds()), "token_type": "Bearer",
		"scope": "user:inference user:profile",
		"id_token": jwt(object{
			"email": "user@example.com",
			chatGPTClaims: object{
				"chatgpt_account_id": Account, "chatgpt_user_id": "mock-user", "chatgpt_plan_type": cmp.Or(o.Plan, "pro"), "chatgpt_account_is_fedramp": o.FedRAMP,
			},
		}, "signature"),
	})
}

func jwt(claims object, signature string) string {
	part := func(value object) string { return base64.RawURLEncoding.EncodeToString([]byte(encode(value))) }
	return part(object{"alg": "none"}) + "." + part(claims) + "." + signature
}
