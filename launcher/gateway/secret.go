package gateway

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

const maxSecret = 16 << 10

// Secret is the source of a credential's real value.
type Secret struct {
	// Get is called for each request, so it does its own caching.
	Get func(context.Context) (string, error)
	// Renew is called when the server answers 401, and is nil for a fixed value. It
	// returns rejected if it has no other value. A box can provoke a 401, so it limits its own rate.
	Renew func(ctx context.Context, rejected string) (string, error)
}

// ErrRevoked marks an error of a Secret that no retry will fix.
var ErrRevoked = errors.New("the credential is revoked")

// FixedSecret is a Secret whose value never changes.
func FixedSecret(value string) Secret {
	return Secret{Get: func(context.Context) (string, error) { return value, nil }}
}

// Credential is a credential with the source of its secret.
type Credential struct {
	plan.Credential
	Secret Secret
}

// Placeholder is the text that stands in the box for the secret of the variable env.
func Placeholder(env string) string { return "agentbox-placeholder-" + env }

// FromProfile finds the secret of a configured credential. A variable or a file
// is read now, and a command runs when the secret is first needed. Writable
// lists the folders that the box can write, from which no program is run.
func FromProfile(credential profiles.Credential, writable []string) (Credential, error) {
	source := sha256.Sum256(fmt.Append(nil, credential.File, credential.Command))
	found := Credential{Credential: plan.Credential{Credential: credential, Placeholder: Placeholder(credential.Env)}}
	if credential.File != "" || credential.Command != nil {
		found.Placeholder += fmt.Sprintf("-%x", source[:4])
	}
	var err error
	if found.Secret, err = secretOf(credential, writable); err != nil {
		return found, fmt.Errorf("the credential for %s: %w", credential.Host, err)
	}
	return found, nil
}

func secretOf(credential profiles.Credential, writable []string) (Secret, error) {
	if credential.Command != nil {
		return commandSecret(credential.Command, writable)
	}
	text, source := os.Getenv(credential.Env), "the variable "+credential.Env
	fix := "export " + credential.Env + " with the token alone"
	var err error
	if credential.File != "" {
		source, fix = "the file "+credential.File, "put the token alone in that file"
		text, err = readSecretFile(credential.File)
	}
	if err == nil {
		text, err = cleanSecret(text, source)
	}
	if err != nil {
		return Secret{}, message.WithFix(err, "%s, or remove the credential", fix)
	}
	return FixedSecret(text), nil
}

func readSecretFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSecret+1))
	return string(text), err
}

// cleanSecret drops what editors add around a token. Its errors never quote the text.
func cleanSecret(text, source string) (string, error) {
	secret := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case len(text) > maxSecret:
		return "", fmt.Errorf("%s holds over %d KiB", source, maxSecret>>10)
	case secret == "":
		return "", fmt.Errorf("%s is missing or empty", source)
	case strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("%s is not one line of ASCII text (is it saved as UTF-16?)", source)
	}
	return secret, nil
}
