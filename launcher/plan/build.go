package plan

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"agentbox/launcher/fspath"
	"agentbox/profiles"
)

// Request is what one run asks for beyond its Profile, with the engine and image chosen.
type Request struct {
	ID, RunDir    string
	Engine, Image string
	Command       []string
	Bypass        bool
	Unattended    bool
}

// Build makes the Plan of a plain box: image, user, home, workspace, roots and
// variables. The other parts of a run add to it. It changes nothing on disk.
func Build(profile *profiles.Resolved, request Request, host Host) (*Plan, error) {
	p := &Plan{
		ID: request.ID, Engine: request.Engine, Runtime: profile.Runtime, Image: request.Image, Build: profile.Build,
		Command: request.Command, Bypass: request.Bypass, Unattended: request.Unattended,
		Workspace: profile.Workspace, Dir: profile.Workspace,
		Env: map[string]Value{}, Limits: profile.Limits,
	}
	if p.Engine == EngineKubernetes {
		p.Kubernetes = profile.Kubernetes
	}
	if p.Engine == EngineHost {
		p.User = User{Name: host.Env["USER"], UID: host.UID, GID: host.GID, Home: host.Dirs.Home}
		p.Init = []string{host.Binary.Path}
		for name, value := range host.Env {
			if !isRunners(name, host.Env) {
				p.Env[name] = Value{Text: value, FromCaller: true}
			}
		}
		p.addVariables(profile, host)
		return p, nil
	}

	p.User = host.user()
	p.addBasics(host)
	p.addHome(profile, request, host)
	binary := host.Binary
	if p.Image == ImageHost {
		p.addHostImage(host, profile.BoxWritable())
	} else {
		var err error
		if binary, err = binary.ForLinux(); err != nil {
			return nil, err
		}
	}
	p.addBinary(binary)
	p.addVariables(profile, host)
	return p, p.addRoots(profile)
}

// addBasics gives the box its own idea of users and names, in any image.
func (p *Plan) addBasics(host Host) {
	p.Files = append(p.Files,
		File{Path: "/etc/hosts", Content: "127.0.0.1 localhost " + Hostname + "\n::1 localhost\n"},
		File{Path: "/etc/resolv.conf", Content: "nameserver " + Resolver + "\n"},
	)
	shell := ""
	if p.Image == ImageDefault || p.Image == ImageHost && fspath.Exists("/bin/bash") {
		shell = "/bin/bash"
	}
	p.NameUser(p.User.Name, shell)
	for _, dir := range []string{"/tmp", "/var/tmp"} {
		p.Mounts = append(p.Mounts, Mount{Kind: Scratch, Target: dir, Writable: true, Why: "temporary files"})
	}
	p.Set("HOME", p.User.Home)
	p.Set("PWD", p.Dir)
	p.Set("LANG", "C.UTF-8")
	p.inherit(host, "TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "TZ")
}

// NameUser gives the box's user a name, and a shell if the image is known to have one.
func (p *Plan) NameUser(name, shell string) {
	p.User.Name = name
	p.Files = append(slices.DeleteFunc(p.Files, func(file File) bool { return file.Path == "/etc/passwd" || file.Path == "/etc/group" }),
		File{Path: "/etc/passwd", Content: fmt.Sprintf("root:x:0:0::/nonexistent:/bin/sh\n%s:x:%d:%d::%s:%s\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
			name, p.User.UID, p.User.GID, p.User.Home, cmp.Or(shell, "/bin/sh"))},
		File{Path: "/etc/group", Content: fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", name, p.User.GID)},
	)
	p.Set("USER", name)
	p.Set("LOGNAME", name)
	if shell != "" {
		p.Set("SHELL", shell)
	}
}

// inherit copies variables that describe the caller's set-up and hold no secret.
func (p *Plan) inherit(host Host, names ...string) {
	for _, name := range names {
		if value, set := host.Env[name]; set {
			p.Set(name, value)
		}
	}
}

const whyHome = "private home"

func (p *Plan) addHome(profile *profiles.Resolved, request Request, host Host) {
	keeper := request.RunDir
	if profile.KeepHome {
		keeper = host.Dirs.Project(p.Workspace)
	}
	p.Mounts = append(p.Mounts, Mount{Kind: Bind, Source: fspath.Resolve(filepath.Join(keeper, "home")), Target: p.User.Home, Writable: true, Why: whyHome})
}

// HomeSource is the host folder that the box has as its home; "" with no box.
func (p *Plan) HomeSource() string {
	for _, mount := range p.Mounts {
		if mount.Why == whyHome {
			return mount.Source
		}
	}
	return ""
}

func (p *Plan) addVariables(profile *profiles.Resolved, host Host) {
	for name, value := range profile.Variables(host.Env) {
		p.Env[name] = Value{Text: value, FromCaller: profile.FromCaller(name)}
	}
}
