package login

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/launcher/gateway"
)

// tokenError is a token endpoint's response that holds no access token.
type tokenError struct {
	host   string
	status int
	// permanentCode is the error code, if it says that the refresh token will never work.
	// No other text of the response is kept, as it could echo a token.
	permanentCode string
	retryAfter    time.Duration
}

func newTokenError(response *http.Response, body []byte) *tokenError {
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	failure := &tokenError{host: response.Request.URL.Host, status: response.StatusCode, retryAfter: time.Duration(seconds) * time.Second}
	permanentCodes := []string{
		"invalid_grant", "invalid_client", "unauthorized_client", "invalid_scope", // RFC 6749, section 5.2
		"refresh_token_expired", "refresh_token_reused", "refresh_token_invalidated", // OpenAI
	}
	if response.StatusCode/100 == 4 && response.StatusCode != http.StatusTooManyRequests {
		if code := parseErrorCode(body); slices.Contains(permanentCodes, code) {
			failure.permanentCode = code
		}
	}
	return failure
}

// parseErrorCode reads the standard "error" string, or the "code" or "type" of an "error" object.
func parseErrorCode(body []byte) string {
	var standard struct{ Error string }
	var nested struct{ Error struct{ Code, Type string } }
	_, _ = json.Unmarshal(body, &standard), json.Unmarshal(body, &nested) // at most one shape fits
	return strings.ToLower(cmp.Or(standard.Error, nested.Error.Code, nested.Error.Type))
}

func (e *tokenError) isPermanent() bool {
	return e.permanentCode != "" || e.status == http.StatusUnauthorized
}

// Is makes a permanent failure match gateway.ErrRevoked.
func (e *tokenError) Is(target error) bool { return target == gateway.ErrRevoked && e.isPermanent() }

func (e *tokenError) Error() string {
	if e.isPermanent() {
		return fmt.Sprintf("%s rejected the refresh token (%s)", e.host, cmp.Or(e.permanentCode, "status 401"))
	}
	return fmt.Sprintf("%s answered %d with no token", e.host, e.status)
}
