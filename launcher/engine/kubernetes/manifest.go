package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"runtime"
	"strconv"
	"strings"
	"unicode/utf8"

	"agentbox/launcher/engine"
	"agentbox/launcher/engine/depot"
	"agentbox/launcher/inside"
	"agentbox/launcher/inside/seal"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

const (
	boxContainer   = "box"
	depotContainer = "depot"
	depotVolume    = "/agentbox-depot"
	depotDir       = depotVolume + "/" + depot.FilesDir
	// busybox is in the depot's image. A copy of it starts init, so the box's image runs nothing before that.
	busybox           = "/bin/busybox"
	defaultDepotImage = "docker.io/library/busybox:1.37.0-musl"
	// graceSeconds is for sending the work back from a Pod that is being evicted.
	graceSeconds = 120
)

// CheckImage refuses the images that exist only on the caller's machine.
func CheckImage(image string) error {
	if image == plan.ImageHost || image == plan.ImageDefault || image == plan.ImageDevcontainer {
		return message.WithFix(fmt.Errorf("a cluster cannot run the %s image, which exists only on this machine", image),
			"name one that the cluster can pull, with --image; `agentbox image build` makes one to push")
	}
	return nil
}

// Check refuses a Plan that no Pod can carry out.
func (Engine) Check(p *plan.Plan) error {
	if p.Runtime != "" {
		return message.WithFix(errors.New("the kubernetes engine cannot choose a runtime by its program's name"), "leave that out, and set kubernetes.runtimeClass")
	}
	for _, mount := range p.Mounts {
		if mount.Source != "" && !utf8.ValidString(mount.Target) {
			return message.WithFix(fmt.Errorf("a Pod cannot mount %q, as that name is not UTF-8", mount.Target), "rename it")
		}
	}
	return nil
}

// Manifests is what Start would create, as JSON.
func (Engine) Manifests(p *plan.Plan, dir string) ([]byte, error) {
	return message.JSON(manifests(p, depot.Arrange(p, engine.Lay(p, dir)), nil), "  ")
}

// manifests has the policy first, so that a network plugin knows it when the Pod arrives.
func manifests(p *plan.Plan, manifest *depot.Manifest, owners []owner) list {
	meta := metadata{Name: engine.ContainerName(p.ID), Namespace: p.Kubernetes.Namespace, Labels: map[string]string{engine.RunLabel: p.ID}}
	denyAll := policySpec{PolicyTypes: []string{"Ingress", "Egress"}}
	denyAll.PodSelector.MatchLabels = meta.Labels
	owned := meta
	owned.Owners = owners
	return list{APIVersion: "v1", Kind: "List", Items: []any{
		object[policySpec]{"networking.k8s.io/v1", "NetworkPolicy", meta, denyAll},
		object[podSpec]{"v1", "Pod", owned, specOf(p, manifest)},
	}}
}

func specOf(p *plan.Plan, manifest *depot.Manifest) podSpec {
	spec := podSpec{
		RestartPolicy: "Never", Hostname: plan.Hostname, TerminationGracePeriodSeconds: graceSeconds,
		RuntimeClassName: p.Kubernetes.RuntimeClass, Tolerations: p.Kubernetes.Tolerations,
		// init is this very binary.
		NodeSelector:    map[string]string{"kubernetes.io/os": "linux", "kubernetes.io/arch": runtime.GOARCH},
		SecurityContext: podSecurity{RunAsNonRoot: true, RunAsUser: p.User.UID, RunAsGroup: p.User.GID},
		Volumes:         []volume{{Name: depotContainer}},
	}
	maps.Copy(spec.NodeSelector, p.Kubernetes.NodeSelector)
	spec.SecurityContext.SeccompProfile.Type = "RuntimeDefault"
	for name, value := range engine.Sysctls() {
		spec.SecurityContext.Sysctls = append(spec.SecurityContext.Sysctls, variable{Name: name, Value: value})
	}
	for _, name := range p.Kubernetes.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, variable{Name: name})
	}
	if p.Limits.Timeout > 0 { // The launcher ends the command first, and needs time on both sides of it.
		spec.ActiveDeadlineSeconds = int64(min((p.Limits.Timeout + startTimeout(p) + depot.ReconnectTimeout).Seconds(), math.MaxInt32))
	}

	anchor := engine.Anchor()
	box := newContainer(boxContainer, p.Image, []string{path.Join(anchor, path.Base(busybox)), "sh", "-c", waitScript(p), path.Join(anchor, depot.ReadyFile)},
		engine.Rebase(inside.Argv(p, inside.InPod), plan.OwnDir, anchor))
	box.VolumeMounts = []volumeMount{{depotContainer, anchor, path.Join(depot.FilesDir, depot.OwnVolume), true}}
	for _, emptied := range p.InitEnv() {
		box.Env = append(box.Env, variable{Name: strings.TrimSuffix(emptied, "=")})
	}
	box.Resources.Limits = quantities(p.Limits, p.Limits.Memory, p.Limits.CPUs)
	inMemory := func(target string, size int64) {
		scratch := volume{Name: "scratch-" + strconv.Itoa(len(spec.Volumes))}
		scratch.EmptyDir.Medium, scratch.EmptyDir.SizeLimit = "Memory", size
		spec.Volumes, box.VolumeMounts = append(spec.Volumes, scratch), append(box.VolumeMounts, volumeMount{Name: scratch.Name, MountPath: target})
	}
	inMemory("/dev/shm", engine.SharedMemory)
	for _, mount := range manifest.Mounts {
		if mount.Kind == plan.Scratch {
			inMemory(mount.Target, p.Limits.Tmp)
		} else {
			box.VolumeMounts = append(box.VolumeMounts, volumeMount{depotContainer, mount.Target, path.Join(depot.FilesDir, mount.Source), !mount.Writable})
		}
	}
	spec.Containers = []container{depotOf(p, manifest), box}
	return spec
}

// depotOf comes first in the Pod. The kubelet starts the box only after the depot's
// hook, which makes the empty files and folders that the box mounts, and what starts init.
func depotOf(p *plan.Plan, manifest *depot.Manifest) container {
	c := newContainer(depotContainer, cmp.Or(p.Kubernetes.DepotImage, defaultDepotImage),
		[]string{"sh", "-c", `mkfifo "$0"; ` + waitScript(p), arrivalFIFO}, depot.Argv(p.Init, depot.Command, depotDir))
	c.VolumeMounts = []volumeMount{{Name: depotContainer, MountPath: depotVolume}}
	c.Env = []variable{fromField(seal.NodeVariable, "status.hostIPs"), fromField(seal.PodVariable, "status.podIPs")}
	// A quota on a resource asks for a limit on every container.
	c.Resources.Limits, c.Resources.Requests = quantities(p.Limits, 1<<30, 1), quantities(p.Limits, 64<<20, 0.05)
	folders, files := "mkdir -p "+depotDir+" && cd "+depotDir+" && mkdir -p", ""
	for _, point := range manifest.MountPoints {
		if point.IsDir {
			folders += " " + quote(point.Path)
		} else {
			folders, files = folders+" "+quote(path.Dir(point.Path)), files+" && : >"+quote(point.Path)
		}
	}
	// One that names a loader would get it from the box's image.
	starter := fmt.Sprintf(" && ! head -c 4096 %s | grep -q /ld- && cp %[1]s %s && mkfifo %[2]s/%s", busybox, depot.OwnVolume, depot.ReadyFile)
	c.Lifecycle.PostStart.Exec.Command = []string{"sh", "-c", folders + files + starter}
	return c
}

func fromField(name, field string) variable {
	v := variable{Name: name}
	v.ValueFrom.FieldRef.FieldPath = field
	return v
}

// waitScript becomes its arguments once the FIFO $0 has a line. It uses only what is built into the shell.
func waitScript(p *plan.Plan) string {
	return fmt.Sprintf(`trap 'exit 1' TERM; read -t %.0f _ <>"$0" && exec "$@"`, (startTimeout(p) + depot.ReconnectTimeout).Seconds())
}

func newContainer(name, image string, waiter, argv []string) container {
	c := container{Name: name, Image: image, WorkingDir: "/", TerminationMessagePolicy: "FallbackToLogsOnError"}
	for _, word := range append(waiter, argv...) {
		c.Command = append(c.Command, strings.ReplaceAll(word, "$", "$$")) // the kubelet expands variables
	}
	c.SecurityContext.ReadOnlyRootFilesystem, c.SecurityContext.Capabilities.Drop = true, []string{"ALL"}
	return c
}

// quantities names only the resources that limits does.
func quantities(limits profiles.Limits, memory int64, cpus float64) (amounts resourceList) {
	if limits.Memory > 0 {
		amounts.Memory = strconv.FormatInt(memory, 10)
	}
	if limits.CPUs > 0 {
		amounts.CPU = fmt.Sprintf("%.0fm", math.Ceil(cpus*1000))
	}
	return amounts
}
