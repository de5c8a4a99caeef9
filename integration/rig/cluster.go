package rig

import (
	"archive/tar"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"agentbox/launcher/inside/link"
)

// The images that the cluster has. It can pull no others.
const (
	ClusterImage  = "agentbox-test/debian:1"   // DebianImage
	LauncherImage = "agentbox-test/launcher:1" // the same, with agentbox and kubectl
	NoShellImage  = "agentbox-test/scratch:1"  // ScratchImage
	TrapImage     = "agentbox-test/trap:1"     // the same, with an sh that only prints "trap"
	pauseImage    = "agentbox-test/pause:1"
	depotImage    = "busybox:1.37.0-musl" // BusyboxImage, standing in for the default one
)

// NodeAddress is the one node's. A Pod whose network is open reaches the kubelet there.
const NodeAddress = "192.0.2.1"

//go:embed cluster
var clusterFiles embed.FS

func clusterDir(names ...string) string { return scratch("cluster", filepath.Join(names...)) }

// theNode is a real one-node cluster, in network and mount namespaces that lead nowhere.
var theNode = sync.OnceValues(func() (thread, error) {
	if _, err := theInternet(); err != nil { // it also brings loopback up
		return nil, err
	}
	node, err := newThread(func() error { return errors.Join(unshareNetwork(), unshareMounts()) })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.CopyFS(scratch(), clusterFiles), os.Chmod(clusterDir("cni", "policed"), 0o755), writeSigningKey()); err != nil {
		return nil, err
	}
	stopCluster = func() { _, _ = onNode(node, nil, "stop") }
	if _, err := onNode(node, nil, "start"); err != nil {
		return nil, err
	}
	archive, to := io.Pipe()
	defer archive.Close()
	go func() { _ = to.CloseWithError(writeImages(to)) }()
	var group errgroup.Group
	group.Go(func() error { _, err := onNode(node, archive, "import"); return err })
	group.Go(func() error { _, err := onNode(node, nil, "join"); return err })
	return node, group.Wait()
})

// stopCluster has the containers' cgroups removed, which would outlast the suite.
var stopCluster = func() {}

// onNode runs a step of cluster/node in the node's namespaces.
func onNode(node thread, input io.Reader, args ...string) (string, error) {
	cmd := exec.Command("bash", append([]string{clusterDir("node")}, args...)...)
	cmd.Dir, cmd.Stdin = clusterDir(), input
	cmd.Env = []string{"PATH=" + Cache("kubernetes", "bin") + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + clusterDir(), "KUBECONFIG=" + clusterDir("admin.yaml")}
	var out, said strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &said
	err := node.do(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, tail(said.String()))
	}
	return out.String(), err
}

func writeSigningKey() error {
	key := must(x509.MarshalECPrivateKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	return os.WriteFile(clusterDir("accounts.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), 0o600)
}

// writeImages writes what `docker save` would.
func writeImages(to io.Writer) error {
	if _, err := output(exec.Command("tar", "-cf", clusterDir("launcher.tar"), "--transform=s,^,usr/local/bin/,",
		"-C", filepath.Dir(Binary()), "agentbox", "-C", Cache("kubernetes", "bin"), "kubectl")); err != nil {
		return err
	}
	if _, err := output(exec.Command("sh", "-ec", `mkdir -p "$0/bin"; cd "$0"; echo '#!/bin/echo trap' >bin/sh; chmod +x bin/sh; tar -cf ../trap.tar bin`, clusterDir("trap"))); err != nil {
		return err
	}
	archive, digests := tar.NewWriter(to), map[string]string{}
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}); err != nil {
			return err
		}
		sum := sha256.New()
		_, err := io.Copy(io.MultiWriter(archive, sum), content)
		digests[name] = fmt.Sprintf(`"sha256:%x"`, sum.Sum(nil))
		return err
	}
	addText := func(name, text string) error { return add(name, int64(len(text)), strings.NewReader(text)) }
	for _, path := range []string{Cache("images", "debian.tar"), Cache("images", "busybox.tar"), Cache("images", "scratch.tar"), clusterDir("launcher.tar"), clusterDir("trap.tar")} {
		layer := must(os.Open(path))
		if err := errors.Join(add(filepath.Base(path), must(layer.Stat()).Size(), layer), layer.Close()); err != nil {
			return err
		}
	}
	var manifests []string
	for image, layers := range map[string][]string{
		ClusterImage: {"debian.tar"}, LauncherImage: {"debian.tar", "launcher.tar"}, NoShellImage: {"scratch.tar"}, pauseImage: {"busybox.tar"},
		depotImage: {"busybox.tar"}, TrapImage: {"scratch.tar", "trap.tar"},
	} {
		var ids []string
		for _, layer := range layers {
			ids = append(ids, digests[layer])
		}
		name := fmt.Sprintf("%d.json", len(manifests))
		manifests = append(manifests, fmt.Sprintf(`{"Config": %q, "RepoTags": [%q], "Layers": ["%s"]}`, name, image, strings.Join(layers, `", "`)))
		if err := addText(name, fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": {"Env": [%q], "Cmd": ["sleep", "999999"]}, "rootfs": {"type": "layers", "diff_ids": [%s]}}`,
			runtime.GOARCH, strings.TrimPrefix(imagePath, "ENV "), strings.Join(ids, ", "))); err != nil {
			return err
		}
	}
	return errors.Join(addText("manifest.json", "["+strings.Join(manifests, ", ")+"]"), archive.Close())
}

// A Cluster is one machine's view of the suite's cluster: a namespace that enforces the restricted
// Pod Security Standard, where the caller has the role from docs/kubernetes.md and no more.
type Cluster struct {
	Namespace string

	m     *Machine
	node  thread
	mutex sync.Mutex
	conns []net.Conn
}

// A Network says what the cluster's network plugin does with a Pod's NetworkPolicy.
type Network string

const (
	Enforcing     Network = "enforcing" // drops all that the Pod sends, if a policy has the Pod's name
	Ignoring      Network = "ignoring"
	ExemptingNode Network = "exempting-node" // blocks the cluster's services, but not the Pod's own node
)

// UseCluster makes Box run on the suite's cluster, which starts on first use.
func (m *Machine) UseCluster(network Network) *Cluster {
	m.t.Helper()
	Program(m.t, "containerd")
	installed(m.t, "images", "images")
	programs := filepath.Join(installed(m.t, "kubernetes", "kubernetes"), "bin")
	node, err := theNode()
	Check(m.t, err)
	c := &Cluster{Namespace: string(network) + "-" + filepath.Base(m.Dir), m: m, node: node}
	c.Admin(strings.ReplaceAll(Documented(m.t, "kubernetes.md", "kind: Role\n")+"---\n"+string(must(clusterFiles.ReadFile("cluster/namespace.yaml"))), "NAMESPACE", c.Namespace), "namespace", c.Namespace)
	m.Write("~/.kube/config", strings.NewReplacer("127.0.0.1:443", c.forward(), "token: admin", "token: dev", "namespace: default", "namespace: "+c.Namespace).
		Replace(string(must(clusterFiles.ReadFile("cluster/admin.yaml")))))
	m.Engine, m.Image, m.Env["PATH"] = Kubernetes, ClusterImage, programs+":"+m.Env["PATH"]
	return c
}

// Documented is the YAML example in a page of the manual that has text in it.
func Documented(t interface{ Fatalf(string, ...any) }, page, text string) string {
	for _, rest := range strings.Split(string(must(os.ReadFile(filepath.Join(Repository(), "docs", page)))), "```yaml\n")[1:] {
		if example, _, _ := strings.Cut(rest, "```"); strings.Contains(example, text) {
			return example
		}
	}
	t.Fatalf("docs/%s has no example with %q", page, text)
	return ""
}

// forward serves the API server on the suite's loopback.
func (c *Cluster) forward() string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Check(c.m.t, err)
	c.m.t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.AcceptTCP(); err == nil; client, err = listener.AcceptTCP() {
			var server *net.TCPConn
			if c.node.do(func() (err error) {
				server, err = net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 443})
				return err
			}) == nil {
				c.mutex.Lock()
				c.conns = append(c.conns, client, server)
				c.mutex.Unlock()
				go link.Join(client, server)
			}
		}
	}()
	return listener.Addr().String()
}

// Drop cuts the caller's connections to the API server.
func (c *Cluster) Drop() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
}

// Admin runs a step of cluster/node that must succeed.
func (c *Cluster) Admin(input string, step ...string) string {
	c.m.t.Helper()
	out, err := onNode(c.node, strings.NewReader(input), step...)
	Check(c.m.t, err)
	return strings.TrimSpace(out)
}

// Kubectl runs kubectl in the namespace as the cluster's administrator.
func (c *Cluster) Kubectl(input string, args ...string) string {
	c.m.t.Helper()
	return c.Admin(input, append([]string{"kubectl", "--namespace", c.Namespace}, args...)...)
}
