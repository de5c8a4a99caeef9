package launcher

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"agentbox/launcher/guard"
	"agentbox/launcher/guard/install"
	"agentbox/launcher/message"
	"agentbox/launcher/record"
)

// guarded is true where an agent's hook is installed. Other runs pay nothing for the guard.
func (r *run) guarded() bool { return r.boxed() && r.hasHook() }

func (r *run) hasHook() bool { return slices.Contains(guard.Agents(), guard.Agent(r.plan.Agent)) }

// planGuard gives the hooks their rules. The webhook's URL stays outside.
func (r *run) planGuard(context.Context) error {
	if !r.guarded() {
		return r.checkRulesHold()
	}
	file, err := guard.Setting{
		Policy:     guard.NewPolicy(r.profile.Permissions, r.plan.Workspace, r.plan.User.Home),
		Unattended: r.plan.Unattended || !r.Console.Interactive() || !r.agent.CanAsk(),
	}.File()
	r.plan.Files = append(r.plan.Files, file)
	return err
}

// checkRulesHold sees to it that an agent's deny and ask rules are never dropped in silence.
func (r *run) checkRulesHold() error {
	if permissions := r.profile.Permissions; r.plan.Agent == "" || len(permissions.Deny)+len(permissions.Ask) == 0 {
		return nil
	}
	if !r.hasHook() {
		r.notes = append(r.notes, r.plan.Agent+" has no hook, so permissions.deny and ask do not apply")
		return nil
	}
	targets, err := install.Targets(r.host.Dirs, []string{r.plan.Agent})
	if err != nil {
		return err
	}
	if !targets[0].Installed() {
		return message.WithFix(errors.New("the host engine installs no hook, so it cannot enforce permissions.deny and ask"),
			"run `agentbox guard install %s` first, or leave out `--engine host`", r.plan.Agent)
	}
	// That hook loads the profile for itself, from any folder.
	if name := r.Flags.Profile; name != "" {
		if info, err := os.Stat(name); err == nil && !info.IsDir() {
			name, _ = filepath.Abs(name)
		}
		r.plan.Set("AGENTBOX_PROFILE", name)
	}
	return nil
}

// serveGuard logs the hooks' decisions, and puts their asks to the webhook.
func (r *run) serveGuard(ctx context.Context) error {
	if !r.guarded() {
		return nil
	}
	listener, err := r.box.Init().Listen(netip.MustParseAddrPort(guard.Address))
	if err != nil {
		return err
	}
	log := record.NewLog[guard.Event](r.record, guard.LogName)
	desk := &guard.Desk{Webhook: guard.Webhook{URL: r.profile.Permissions.Webhook, Run: r.record.ID}}
	desk.Log = func(event guard.Event) error {
		event.Subject, event.Reason = r.masked(event.Subject), r.masked(event.Reason)
		return log.Add(event)
	}
	// Hooks still run while the command is being stopped.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer log.Close()
		desk.Serve(ctx, listener)
	}()
	r.stops = append(r.stops, func() {
		stop()
		<-done
	})
	return nil
}
