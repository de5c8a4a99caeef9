package generate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"agentbox/launcher/gateway"
	"agentbox/launcher/gateway/outbound"
	"agentbox/launcher/gateway/trust"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// The volumes that the two containers share. Only the gateway can write them.
const (
	LinkDir  = "/run/agentbox-link"
	socket   = LinkDir + "/socket"
	certsDir = "/run/agentbox-certs"
)

const policyVersion = 1

// policy is egress.json.
type policy struct {
	Version int `json:"version"`
	plan.Egress
}

// readPolicy decodes the file at path into target, of which version is a field.
func readPolicy(path string, target any, version *int) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	decoder.DisallowUnknownFields() // a misspelt "deny" must not pass for none
	if err = decoder.Decode(target); err == nil && *version != policyVersion {
		err = fmt.Errorf("its version is %d, not %d", *version, policyVersion)
	}
	if err != nil {
		return message.WithFix(fmt.Errorf("%s: %w", path, err), "change the profile instead, and run `agentbox devcontainer generate` again")
	}
	return nil
}

// ServeGateway is the gateway container's program. Init in the other container
// calls it, as it would a launcher, and lends it that container's loopback.
func ServeGateway(policyFile string, dirs profiles.Dirs, log io.Writer) error {
	var stored policy
	if err := errors.Join(readPolicy(policyFile, &stored, &stored.Version), os.RemoveAll(socket)); err != nil {
		return err
	}
	egress := stored.Egress
	files := trust.NewFiles(dirs)
	if err := shareTrust(files); err != nil {
		return fmt.Errorf("cannot share the certificates: %w", err)
	}
	config := gateway.Config{
		Egress: egress, Secrets: map[string]gateway.Secret{}, Authority: files.Authority, Outside: outbound.Machine(), Trust: trust.HostRoots,
		Record: func(event gateway.Event) error { _, err := fmt.Fprintln(log, event); return err },
	}
	for _, credential := range egress.Credentials {
		// A missing one fails its own requests, and not the whole container.
		found, err := gateway.FromProfile(profiles.Credential{Env: credential.Env, Host: credential.Host}, nil)
		if err != nil {
			found.Secret.Get = func(context.Context) (string, error) { return "", err }
		}
		config.Secrets[credential.Placeholder] = found.Secret
	}
	listener, err := link.ListenAt(socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := os.Chmod(socket, 0o666); err != nil {
		return err
	}
	for hangUp := func() {}; ; {
		conn, err := listener.AcceptUnix()
		if hangUp(); err != nil { // a new call means that the container has restarted
			return err
		}
		hangUp = answer(link.NewClient(link.OverSocket(conn)), config, log)
	}
}

func answer(init *link.Client, config gateway.Config, log io.Writer) (hangUp func()) {
	running, err := gateway.Start(init, config)
	if err != nil {
		fmt.Fprint(log, message.Error(errors.Join(err, init.Close())))
		return func() {}
	}
	return func() {
		_ = init.Close()
		running.Close()
	}
}

// shareTrust fills the volume that the other container has as /etc/ssl/certs.
func shareTrust(files *trust.Files) error {
	certs, err := files.Certs()
	if err != nil {
		return err
	}
	stale, err := os.ReadDir(certsDir)
	for _, entry := range stale {
		err = errors.Join(err, os.RemoveAll(filepath.Join(certsDir, entry.Name())))
	}
	return errors.Join(err, os.CopyFS(certsDir, os.DirFS(certs)))
}
