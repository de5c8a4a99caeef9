package agents

import (
	"encoding/base64"
	"encoding/json"

	"agentbox/launcher/agents/login"
)

// Codex and opencode share the ChatGPT subscription that this file describes.

const (
	chatGPTToken = "CHATGPT_TOKEN"
	// chatGPTCallback is the one port that OpenAI's sign-in redirects to.
	chatGPTCallback = 1455
)

func chatGPTKey() key {
	return key{variables: []string{chatGPTToken}, api: api{
		host: "chatgpt.com", base: "/backend-api", calls: []string{"/codex/responses", "/codex/responses/compact"}, search: "/codex/alpha/search",
		reads: []string{"/codex/models", "/wham/accounts/check", "/wham/usage", "/wham/settings/user"},
	}}
}

func chatGPTClient() login.Client {
	return login.Client{TokenURL: "https://auth.openai.com/oauth/token", ID: "app_EMoamEEZ73f0CkXaXp7hrann", JSON: true}
}

// chatGPTClaims are the claims of an ID or access token that decide how an agent sends its requests.
type chatGPTClaims struct {
	AccountID string `json:"chatgpt_account_id,omitempty"`
	Plan      string `json:"chatgpt_plan_type,omitempty"`
	FedRAMP   bool   `json:"chatgpt_account_is_fedramp,omitempty"`
	Residency string `json:"chatgpt_compute_residency,omitempty"`
}

type chatGPTPayload struct {
	Auth chatGPTClaims `json:"https://api.openai.com/auth"`
}

func parseChatGPTClaims(token string) (chatGPTClaims, error) {
	var payload chatGPTPayload
	err := login.Claims(token, &payload)
	return payload.Auth, err
}

// encodeChatGPTClaims returns an unsigned JWT without its header: ".PAYLOAD.unsigned".
func encodeChatGPTClaims(claims chatGPTClaims) string {
	payload, _ := json.Marshal(chatGPTPayload{claims}) // strings and booleans always encode
	return "." + base64.RawURLEncoding.EncodeToString(payload) + ".unsigned"
}

// encodeResidency makes the placeholder a JWT with the residency claim of the
// access token, from which opencode derives a request header.
func encodeResidency(saved login.Login) string {
	claims, _ := parseChatGPTClaims(saved.Secret) // an opaque token has no residency
	if claims.Residency == "" {
		return ""
	}
	return encodeChatGPTClaims(chatGPTClaims{Residency: claims.Residency})
}
