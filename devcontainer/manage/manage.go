// Package manage is what the caller can do with a project's dev container outside
// any run: read, trust, lock and reset it. It builds nothing and runs none of its code.
package manage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"agentbox/devcontainer"
	"agentbox/devcontainer/container"
	"agentbox/devcontainer/feature"
	"agentbox/devcontainer/source"
	"agentbox/images"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/launcher/supply"
	"agentbox/launcher/workspace"
	"agentbox/profiles"
)

// Devcontainer is the dev container of the project in the working directory, outside any run.
type Devcontainer struct {
	// Project has read hidden files too, as trust must cover a run that shows them. Only a Reading is for printing.
	*devcontainer.Project
	Trust devcontainer.Trust

	profile *profiles.Resolved
	host    plan.Host
	options devcontainer.Options
}

// Open reads the project's files, and nothing else.
func Open(flags profiles.Flags, config string) (d Devcontainer, err error) {
	var dirs profiles.Dirs
	if dirs, d.profile, err = inspect(flags); err != nil {
		return d, err
	}
	if d.host, err = plan.ThisHost(dirs); err != nil {
		return d, err
	}
	d.Trust = devcontainer.TrustFor(dirs, d.profile.Workspace)
	d.options = devcontainer.OptionsOf(d.profile, d.host.Env)
	d.options.Config = cmp.Or(config, d.options.Config)
	d.Project, err = devcontainer.Load(d.options)
	return d, err
}

func (d Devcontainer) store() container.Store {
	return container.NewStore(d.host.Dirs, d.profile.Workspace, images.Progress{})
}

// Reading is what a project asks for, and what of that a box goes without.
type Reading struct {
	Configuration source.Object       `json:"configuration"`
	Dropped       []devcontainer.Drop `json:"dropped"`
	Inputs        []string            `json:"-"`
	// Built is false while the image's label and the remote Features are unknown.
	Built bool `json:"-"`
	// Problem says why it cannot be run.
	Problem error `json:"-"`
}

// Read sees the files that a run would. It needs no engine and no network.
func (d Devcontainer) Read() Reading {
	reading := Reading{Configuration: d.Configuration(d.host.Env["PATH"]), Dropped: []devcontainer.Drop{}}
	var err error
	if d.options.Hidden, err = workspace.WouldHide(d.profile, d.host.Dirs); err == nil {
		d.Project, err = devcontainer.Load(d.options)
	}
	if err != nil {
		reading.Problem = err
		return reading
	}
	settings := d.Known
	reading.Inputs = d.Inputs()
	if built := d.store().Last(d.Project); built != nil {
		var c *container.Container
		if c, err = d.store().Open(d.Project, built, container.Place{Workspace: d.profile.Workspace, Home: built.Home}, ""); err == nil {
			settings, reading.Built = c.Settings, true
		}
	}
	reading.Dropped, reading.Problem = append(reading.Dropped, settings.Dropped...), cmp.Or(d.Err, err)
	return reading
}

// Reset makes the next run build again, and run the create-time commands again.
func (d Devcontainer) Reset(ctx context.Context) error { return d.store().Reset(ctx) }

// Lock fetches the Features and pins them in the lockfile, whose name it returns. Pins that are there stay.
func (d Devcontainer) Lock(ctx context.Context) (string, error) {
	if err := errors.Join(d.Err, supply.CleanPath(d.profile)); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp("", "agentbox-features-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	features, err := d.Features.Resolve(ctx, d.Tree, scratch)
	if err != nil {
		return "", err
	}
	text, err := json.MarshalIndent(feature.LockOf(features), "", "  ")
	if err != nil {
		return "", err
	}
	root, err := safefs.Open(d.Tree.Dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	name := d.Tree.Name(d.Lockfile())
	return name, root.WriteFile(name, 0o644, strings.NewReader(string(text)+"\n")) // it replaces a link, and follows none
}
