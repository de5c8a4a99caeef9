package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/profiles"
)

// Policy is what was in force.
type Policy struct {
	record.Rules
	Engine     string `json:"engine"`
	Runtime    string `json:"runtime,omitempty"`
	Image      string `json:"image"`
	Agent      string `json:"agent,omitempty"`
	Bypass     bool   `json:"bypass"`
	Unattended bool   `json:"unattended"`
	// Env holds names alone.
	Env    []string     `json:"env,omitempty"`
	Mounts []plan.Mount `json:"mounts,omitempty"`
	Egress Egress       `json:"egress"`
	// Limits has times in nanoseconds and sizes in bytes.
	Limits profiles.Limits `json:"limits"`
}

// Egress is what the gateway enforced.
type Egress struct {
	Off           bool                     `json:"off"`
	Allow         []string                 `json:"allow,omitempty"`
	Deny          []string                 `json:"deny,omitempty"`
	PrivateRanges []string                 `json:"privateRanges,omitempty"`
	Credentials   []Credential             `json:"credentials,omitempty"`
	Push          []string                 `json:"push,omitempty"`
	Publish       []profiles.PublishedPort `json:"publish,omitempty"`
	HostPorts     []uint16                 `json:"hostPorts,omitempty"`
}

// Credential says which host was given a secret, and which variable stood for it.
type Credential struct {
	Host string `json:"host"`
	Env  string `json:"env,omitempty"`
}

func policyOf(start record.Start) *Policy {
	p, egress := start.Plan, start.Plan.Egress
	policy := &Policy{
		Rules: start.Rules, Engine: p.Engine, Runtime: p.Runtime, Image: p.Image, Agent: p.Agent, Bypass: p.Bypass, Unattended: p.Unattended,
		Env: slices.Sorted(maps.Keys(p.Env)), Mounts: p.Mounts, Limits: p.Limits,
		Egress: Egress{
			Off: egress.Off, Allow: texts(egress.Allow), Deny: texts(egress.Deny), PrivateRanges: texts(egress.PrivateRanges),
			Push: egress.Push, Publish: egress.Publish, HostPorts: egress.HostPorts,
		},
	}
	for _, credential := range egress.Credentials {
		policy.Egress.Credentials = append(policy.Egress.Credentials, Credential{Host: credential.Host.String(), Env: credential.Env})
	}
	return policy
}

func (p *Policy) boxed() bool { return p.Engine != plan.EngineHost }

func (r *Report) policyRows() []row {
	p := r.Policy
	if p == nil {
		return nil
	}
	rows := []row{{plain, "profile", p.Profile, join(", ", when(p.Bypass, "prompts off"), when(p.Unattended, "unattended"), when(p.Egress.Off, "network off"))}}
	list := func(label string, items []string) {
		rows = append(rows, row{plain, label, strings.Join(items, ", "), ""})
	}
	var writable, readable, hosts, credentials []string
	for _, mount := range p.Mounts {
		if mount.Kind == plan.Bind && mount.Writable {
			writable = append(writable, mount.Target+when(mount.Source != mount.Target, " (the box's own)"))
		} else if mount.Kind == plan.Bind {
			readable = append(readable, mount.Target)
		}
	}
	for _, route := range p.Egress.Allow {
		host, _, limited := strings.Cut(route, " ")
		hosts = append(hosts, host+when(limited, " (in part)"))
	}
	for _, credential := range p.Egress.Credentials {
		credentials = append(credentials, join(" for ", credential.Env, credential.Host))
	}
	list("writable", writable)
	list("readable", readable)
	list("hidden", p.HideRoots)
	slices.Sort(hosts)
	list("hosts", slices.Compact(hosts))
	list("not hosts", p.Egress.Deny)
	list("private", p.Egress.PrivateRanges)
	list("published", texts(p.Egress.Publish))
	list("host ports", texts(p.Egress.HostPorts))
	list("credentials", credentials)
	list("push", p.Egress.Push)
	list("deny", p.Deny)
	list("ask", p.Ask)
	list("allow", p.Allow)
	l := p.Limits
	size := func(name string, bytes int64) string {
		return when(bytes > 0, name+" "+units.BytesSize(float64(bytes)))
	}
	return append(rows, row{plain, "limits", "", join(", ",
		when(l.Timeout > 0, fmt.Sprint("timeout ", l.Timeout)), when(l.Idle > 0, fmt.Sprint("idle ", l.Idle)), size("memory", l.Memory),
		when(l.Pids > 0, fmt.Sprint("pids ", l.Pids)), when(l.CPUs > 0, fmt.Sprint("cpus ", l.CPUs)), size("tmp", l.Tmp), size("disk", l.Disk), size("log", l.Log))})
}
