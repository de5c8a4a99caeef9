package plan

import (
	"net/netip"
	"slices"
	"strings"
)

// Sidecar makes the Plan of a box that runs beside p's, for the same user and
// under the same limits. It has no workspace, no home and no way out.
func (p *Plan) Sidecar(name, image string, host Host) (*Plan, error) {
	beside := &Plan{
		ID: SidecarID(p.ID, name), Engine: p.Engine, Runtime: p.Runtime, Image: image,
		Dir: "/", User: p.User, Env: map[string]Value{}, Egress: Egress{Off: true}, Limits: p.Limits,
	}
	beside.User.Home = "/tmp"
	beside.addBasics(host)
	binary, err := host.Binary.ForLinux()
	beside.addBinary(binary)
	return beside, err
}

// SidecarID is the id of a run's sidecar.
func SidecarID(run, name string) string { return run + "-" + name }

// AddHost gives an address on the box's loopback its names.
func (p *Plan) AddHost(addr netip.Addr, names []string) {
	at := slices.IndexFunc(p.Files, func(file File) bool { return file.Path == "/etc/hosts" })
	p.Files[at].Content += addr.String() + " " + strings.Join(names, " ") + "\n"
}
