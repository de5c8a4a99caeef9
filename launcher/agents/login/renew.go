package login

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"agentbox/launcher/gateway/trust"
)

// Client is the public OAuth client that a subscription's tokens were issued to.
type Client struct {
	TokenURL string `json:"tokenURL"`
	ID       string `json:"id"`
	Secret   string `json:"secret,omitempty"`
	// JSON is for a server that takes JSON in place of the standard form.
	JSON bool `json:"json,omitempty"`
}

// requestTokens exchanges the refresh token for new tokens.
func (l Login) requestTokens(ctx context.Context) (Login, error) {
	// The token is spent once it is sent, so the answer is awaited even if the asker has gone.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	request, err := l.newRefreshRequest(ctx)
	if err != nil {
		return Login{}, err
	}
	client := http.Client{Transport: trust.Transport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	sent := time.Now()
	response, err := client.Do(request)
	if err != nil {
		return Login{}, err
	}
	defer response.Body.Close()
	var answer struct {
		Access    string  `json:"access_token"`
		Refresh   string  `json:"refresh_token"`
		ExpiresIn float64 `json:"expires_in"`
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return Login{}, err
	}
	if json.Unmarshal(body, &answer) != nil || response.StatusCode != http.StatusOK || answer.Access == "" {
		return Login{}, newTokenError(response, body)
	}
	l.Secret, l.Refresh, l.Issued = answer.Access, cmp.Or(answer.Refresh, l.Refresh), sent
	l.Expires = sent.Add(time.Duration(answer.ExpiresIn * float64(time.Second)))
	if answer.ExpiresIn <= 0 {
		l.Expires, _ = Expiry(answer.Access)
	}
	return l, nil
}

func (l Login) newRefreshRequest(ctx context.Context) (*http.Request, error) {
	fields := map[string]string{"grant_type": "refresh_token", "refresh_token": l.Refresh, "client_id": l.Client.ID}
	if l.Client.Secret != "" {
		fields["client_secret"] = l.Client.Secret
	}
	form := url.Values{}
	for name, value := range fields {
		form.Set(name, value)
	}
	kind, body := "application/x-www-form-urlencoded", []byte(form.Encode())
	if l.Client.JSON {
		kind = "application/json"
		body, _ = json.Marshal(fields) // strings always encode
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.Client.TokenURL, bytes.NewReader(body))
	if err == nil {
		request.Header.Set("Content-Type", kind)
	}
	return request, err
}

// Claims reads a JWT's claims, unverified.
func Claims(token string, claims any) error {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return errors.New("the token is not a JWT")
	}
	data, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil {
		return err
	}
	return json.Unmarshal(data, claims)
}

// Expiry is when a token says that it ends. One that does not say gets an hour.
func Expiry(token string) (end time.Time, says bool) {
	var claims struct{ Exp int64 }
	if Claims(token, &claims) != nil || claims.Exp == 0 {
		return time.Now().Add(time.Hour), false
	}
	return time.Unix(claims.Exp, 0), true
}
