package launcher

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"agentbox/launcher/message"
)

// say tells the caller something on stderr, unless the run is quiet.
func (r *run) say(format string, args ...any) {
	if !r.Quiet {
		fmt.Fprintln(r.Console.Err, "agentbox: "+message.Text(fmt.Sprintf(format, args...)))
	}
}

// announce prints the launch line.
func (r *run) announce(context.Context) error {
	chosen := fmt.Sprintf("%s engine, %s image, profile %s", r.plan.Engine, r.imageName(), r.profile.Name)
	if !r.boxed() {
		chosen = "host engine: no box, so files and network are as this machine has them"
	}
	r.say("%s", strings.Join(slices.Concat([]string{chosen}, r.optIns(), r.notes), "; "))
	return nil
}

// optIns says what the box has of the caller's besides the workspace.
func (r *run) optIns() (notes []string) {
	if !r.boxed() {
		return nil
	}
	list := func(label string, items []string) {
		for i, item := range items {
			if rest, inHome := strings.CutPrefix(item, r.host.Dirs.Home+"/"); inHome {
				items[i] = "~/" + rest
			}
		}
		if len(items) > 0 {
			notes = append(notes, label+" "+message.Few(items, 4))
		}
	}
	var hosts, ports []string
	for _, credential := range r.profile.Credentials {
		hosts = append(hosts, credential.Host.String())
	}
	for _, port := range r.plan.Egress.HostPorts {
		ports = append(ports, fmt.Sprint(port))
	}
	list("env", r.passedVariables())
	list("writable", slices.Clone(r.profile.WritableRoots))
	list("shared", slices.Clone(r.profile.SharedRoots))
	list("readable", slices.Clone(r.profile.ReadableRoots))
	list("host port", ports)
	if !r.plan.Egress.Off {
		list("credential for", slices.Compact(hosts))
	}
	return notes
}

func (r *run) progress() io.Writer {
	if r.Quiet {
		return io.Discard
	}
	return r.Console.Err
}
