package launcher

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/gateway"
	"agentbox/launcher/gateway/outbound"
	"agentbox/launcher/gateway/trust"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/profiles"
)

// network is the gateway's part of a run.
type network struct {
	// secrets are kept by placeholder, and never in the Plan.
	secrets         map[string]gateway.Secret
	responseFilters []gateway.ResponseFilter
	trust           *trust.Files
	summary         gateway.Summary
}

// addCredential puts a credential in the Plan, with its placeholder in its variable if it has one.
func (r *run) addCredential(credential gateway.Credential) {
	if r.network.secrets == nil {
		r.network.secrets = map[string]gateway.Secret{}
	}
	r.network.secrets[credential.Placeholder] = credential.Secret
	r.plan.Egress.Credentials = append(r.plan.Egress.Credentials, credential.Credential)
	if credential.Env != "" {
		r.plan.Set(credential.Env, credential.Placeholder)
	}
}

// planNetwork completes the Plan's Egress, to which earlier steps add the model's
// routes and credentials and the workspace's remotes. It comes after every step that mounts.
func (r *run) planNetwork(context.Context) error {
	if !r.boxed() {
		return nil
	}
	asked, egress := r.profile.Network, &r.plan.Egress
	if asked.Off {
		*egress = plan.Egress{Off: true, Publish: asked.Publish, HostPorts: asked.HostPorts}
		return nil
	}
	egress.Deny, egress.PrivateRanges, egress.Push = asked.Deny, asked.PrivateRanges, r.profile.Git.Push
	egress.Publish, egress.HostPorts = asked.Publish, asked.HostPorts
	if asked.Remotes {
		for _, remote := range egress.Remotes {
			egress.Allow = append(egress.Allow, gateway.FetchRoutes(remote)...)
		}
	}
	egress.Allow = slices.DeleteFunc(egress.Allow, func(route profiles.Route) bool { return r.profile.Managed.CheckHost(route.Host) != nil })
	egress.Allow = append(egress.Allow, asked.Allow...)

	r.network.trust = trust.NewFiles(r.host.Dirs)
	r.network.trust.AddTo(r.plan)
	return r.planCredentials()
}

func (r *run) planCredentials() error {
	writable := []string{r.plan.Workspace}
	for _, mount := range r.plan.Mounts {
		if mount.Kind == plan.Bind && mount.Writable {
			writable = append(writable, mount.Source)
		}
	}
	var problems []error
	for _, configured := range r.profile.Credentials {
		credential, err := gateway.FromProfile(configured, writable)
		if err == nil && configured.File != "" {
			err = checkUnseen(r.plan, fspath.Resolve(configured.File))
		}
		problems = append(problems, err)
		r.addCredential(credential)
	}
	return errors.Join(problems...)
}

// checkUnseen refuses a secret's file that the box could read for itself.
func checkUnseen(p *plan.Plan, file string) error {
	for _, shown := range p.Mounts {
		if !shown.ShowsHost() || !fspath.Within(file, shown.Source) {
			continue
		}
		inside := filepath.Join(shown.Target, strings.TrimPrefix(file, shown.Source))
		if !slices.ContainsFunc(p.Mounts, func(m plan.Mount) bool {
			return m.Hides() && fspath.Within(inside, m.Target)
		}) {
			return message.WithFix(fmt.Errorf("the credential file %q lies in %q, which the box can read", file, shown.Source),
				"move it out of there, or add it to hideRoots")
		}
	}
	return nil
}

func (r *run) prepareTrust(context.Context) error {
	if r.network.trust == nil {
		return nil
	}
	if err := r.network.trust.Prepare(r.plan); err != nil {
		return fmt.Errorf("cannot prepare the box's TLS trust: %w", err)
	}
	return nil
}

func (r *run) startGateway(context.Context) error {
	if !r.boxed() {
		return nil
	}
	log := record.NewLog[gateway.Event](r.record, gateway.LogName)
	config := gateway.Config{
		Egress: r.plan.Egress, Secrets: r.network.secrets, ResponseFilters: r.network.responseFilters,
		Outside: outbound.Machine(), Trust: trust.HostRoots, Record: log.Add,
	}
	if r.network.trust != nil {
		config.Authority = r.network.trust.Authority
	}
	running, err := gateway.Start(r.box.Init(), config)
	if err != nil {
		return err
	}
	r.serveGrants(running)
	r.stops = append(r.stops, func() {
		r.network.summary = running.Close()
		log.Close()
	})
	return nil
}
