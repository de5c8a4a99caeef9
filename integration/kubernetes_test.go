package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
	"agentbox/launcher/doctor"
)

func onCluster(t testing.TB, network rig.Network) (*rig.Machine, *rig.Cluster) {
	m := rig.New(t)
	return m, m.UseCluster(network)
}

func expectNoPods(t testing.TB, m *rig.Machine) {
	t.Helper()
	if left := m.Command("kubectl", "get", "pods,networkpolicies", "--selector=agentbox.run", "--output=name").OK(); left != "" {
		t.Errorf("the run has left %s", left)
	}
}

func TestKubernetesMainJob(t *testing.T) {
	t.Parallel()
	m, _ := onCluster(t, rig.Enforcing)
	model := withModel(t, m, "api.anthropic.com",
		mockmodel.Step{Shell: "echo 'echo 4' >sum.sh; git commit -qam Fix; echo planted >.envrc; " + searchFor(keyPattern) + " >key-found; true"},
		mockmodel.Step{Shell: "git push --force origin main"},
	)
	m.Env["ANTHROPIC_API_KEY"] = modelKey
	m.Write("sum.sh", "echo 0\n")
	m.InitGit()

	m.Box("--bypass", "-p", "fix the failing test").Run().ExpectStatus(0).ExpectStdoutLines(mockmodel.Done).ExpectStderr("kubernetes engine", ".envrc")
	expectOnlyCredential(t, model, modelKey)
	expectResult(t, model, 1, "agentbox") // the guard's hook
	if m.Read("sum.sh") != "echo 4\n" || m.Git("log", "-1", "--format=%s") != "Fix" || m.Read("key-found") != "" || m.Exists(".envrc") {
		t.Error("the work has not come back through the checks, or the key was in the Pod")
	}
	m.Agentbox("report", "--json").Run().ExpectStdoutContains("sha256:", "NetworkPolicy", "api.anthropic.com").ExpectAbsent("but loopback")
	expectNoPods(t, m)
}

func TestKubernetesPassesVerify(t *testing.T) {
	t.Parallel()
	m, _ := onCluster(t, rig.Enforcing)
	m.Agentbox(append([]string{"verify"}, m.EngineFlags()...)...).OK()
}

// One Pod is looked at from outside, loses its login and its connection, and is then evicted.
func TestKubernetesPodKeepsSecretsAndSurvivesDropsAndEviction(t *testing.T) {
	t.Parallel()
	m, cluster := onCluster(t, rig.Enforcing)
	m.Host("docs.test").HTTP(rig.Text("through the gateway"))
	m.Write("shown", "pod-is-given-this")
	m.Write(".env", "pod-canary-hidden")
	m.Env["TOKEN"] = "pod-canary-variable"
	p := m.BoxSh(`trap 'echo saved >work; exit' TERM; echo pod-canary-output
		head -n 200000 | cksum; curl -s docs.test; sleep 999 & wait`, "--env", "TOKEN", "--allow", "docs.test").Start()
	p.Stdout.WaitFor("pod-canary-output")
	pod := "agentbox-" + newestRun(m)
	if cluster.Admin("", "files", "pod-is-given-this") == "" {
		t.Error("the search does not see the Pod's files")
	}
	if found := cluster.Admin("", "files", "pod-canary"); found != "" {
		t.Errorf("the node has a secret, or the output, in %s", found)
	}
	if manifest := cluster.Kubectl("", "get", "pod", pod, "--output=json"); strings.Contains(manifest, "canary") || strings.Contains(manifest, "serviceAccountToken") {
		t.Errorf("the Pod has what it should not:\n%s", manifest)
	}
	if logs := cluster.Kubectl("", "logs", pod, "--all-containers"); logs != "" {
		t.Errorf("the Pod has logged %q", logs)
	}

	m.Command("kubectl", "config", "unset", "current-context").OK()
	m.Command("kubectl", "config", "set-credentials", "test", "--token=expired").OK()
	cluster.Drop()
	p.Stderr.WaitFor("log in to the cluster again")
	m.Command("kubectl", "config", "set-credentials", "test", "--token=dev").OK()
	lines := m.Sh("seq 200000").OK() + "\n"
	for part := range slices.Chunk([]byte(lines), len(lines)/2+1) {
		cluster.Drop()
		p.Send(string(part))
	}
	p.Stdout.WaitFor(m.Sh("seq 200000 | cksum").OK())
	p.Stdout.WaitFor("through the gateway")

	cluster.Kubectl(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
		"create", "--filename=-", "--raw=/api/v1/namespaces/"+cluster.Namespace+"/pods/"+pod+"/eviction")
	p.Wait().ExpectStatus(125).ExpectStderr("has dropped", "evicted")
	if m.Read("work") != "saved\n" || cluster.Kubectl("", "get", "pods,networkpolicies", "--output=name") != "" {
		t.Error("the eviction has lost the work, or left something")
	}
}

const askKubelet = "curl -fsk -m 2 https://" + rig.NodeAddress + ":10250/healthz"

func TestKubernetesRefusesANetworkThatIsOpen(t *testing.T) {
	t.Parallel()
	m, cluster := onCluster(t, rig.Ignoring)
	cluster.Kubectl("", plainPod("sh", "-c", askKubelet+" --retry 20")...)
	m.BoxSh("echo started").Run().ExpectRefusal("reaches the node at "+rig.NodeAddress, "does not enforce")
	expectNoPods(t, m)
}

func TestKubernetesNamesAPluginThatExemptsTheNode(t *testing.T) {
	t.Parallel()
	m, _ := onCluster(t, rig.ExemptingNode)
	m.BoxSh("echo started").Run().ExpectRefusal("reaches the node at "+rig.NodeAddress, "exempts a Pod's own node", "EKS", "Calico").ExpectAbsent("does not enforce")
	expectNoPods(t, m)
}

func TestKubernetesIgnoresKubectlPreferences(t *testing.T) {
	t.Parallel()
	m, cluster := onCluster(t, rig.Enforcing)
	m.Write("~/.kube/kuberc", `apiVersion: kubectl.config.k8s.io/v1beta1
kind: Preference
defaults: [{command: delete, options: [{name: interactive, default: "true"}]}]`)
	cluster.Kubectl(`{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "control"}}`, "create", "--filename=-")
	m.Command("kubectl", "delete", "networkpolicy", "control").OK()
	cluster.Kubectl("", "delete", "networkpolicy", "control") // fails if the preference had no effect

	m.Box("true").OK()
	expectNoPods(t, m)
}

func TestKubernetesStopsARunWhoseNetworkOpens(t *testing.T) {
	t.Parallel()
	m, cluster := onCluster(t, rig.Enforcing)
	p := m.BoxSh(askKubelet + " || echo closed; echo saved >work; sleep 999").Start()
	p.Stdout.WaitFor("closed")
	cluster.Admin("", "open", "agentbox-"+newestRun(m))
	p.Wait().ExpectStatus(125).ExpectStderr("network has opened", "the Pod reaches")
	if m.Read("work") != "saved\n" {
		t.Error("the work is lost")
	}
}

func TestKubernetesSaysWhyAPodDoesNotStart(t *testing.T) {
	t.Parallel()
	m, cluster := onCluster(t, rig.Enforcing)
	with := func(profile string) rig.Result {
		return m.Box("--profile", m.Write("../profile.yaml", profile), "true").Run()
	}
	// A launcher that has vanished leaves these. A later run from anywhere removes them, and nothing that only has their label.
	for _, name := range []string{"agentbox-left", "another"} {
		cluster.Kubectl("", "run", name, "--labels=agentbox.run=left", "--restart=Never", "--image", rig.NoShellImage, "--override-type=strategic", restricted(name), "--", "cat", "/missing")
		cluster.Kubectl(`{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "`+name+`", "labels": {"agentbox.run": "left"}}}`, "create", "--filename=-")
	}
	with("kubernetes: {depotImage: 'localhost:1/missing:1'}").ExpectRefusal("cannot pull the image of the Pod's depot", "kubernetes.depotImage")
	with("kubernetes: {depotImage: '" + rig.ClusterImage + "'}").ExpectRefusal("kubernetes.depotImage")
	cluster.Kubectl("", "wait", "pod/agentbox-left", "pod/another", "--for=jsonpath={.status.phase}=Failed", "--timeout=2m")
	with("kubernetes: {nodeSelector: {pool: none}, startTimeout: 1s}").ExpectRefusal("in 1s", "startTimeout")
	cluster.Kubectl("", "delete", "pod/another", "networkpolicy/another") // fails if either has gone
	with("kubernetes: {namespace: default}").ExpectRefusal("denied a request", `cannot create resource "pods"`).ExpectAbsent("may be left")
	with("limits: {pids: 100}").ExpectRefusal("limits.pids", "podPidsLimit")
	m.Box("--runtime", "runsc", "true").Run().ExpectRefusal("runtimeClass")
	m.Box("true").Env("KUBECONFIG="+m.Write("cluster.yaml", "")).Run().ExpectRefusal("cluster.yaml", "which the box can read")
	for image, cause := range map[string]string{
		"host": "only on this machine", "default": "only on this machine", "devcontainer": "only on this machine",
		"localhost:1/missing:1": "cannot pull the image",
	} {
		m.Box("--image", image, "true").Run().ExpectRefusal(cause)
	}

	waiting := m.Box("--profile", m.Write("../profile.yaml", "kubernetes: {nodeSelector: {pool: none}}"), "true").Start()
	waiting.Stderr.WaitFor("for a node (Unschedulable")
	cluster.Kubectl("", "delete", "pod", "agentbox-"+newestRun(m))
	waiting.Wait().ExpectRefusal("was deleted")

	cluster.Kubectl(`{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "allow-dns"},
		"spec": {"podSelector": {}, "egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}]}}`, "create", "--filename=-")
	m.BoxSh("echo started").Run().ExpectRefusal(`"allow-dns" lets traffic past`)
	expectNoPods(t, m)
}

func TestKubernetesRunsNothingOfTheImageBeforeInit(t *testing.T) {
	t.Parallel()
	m, _ := onCluster(t, rig.Enforcing)
	m.Image = rig.TrapImage
	m.Box("echo", "started").Run().ExpectStatus(0).ExpectStdoutLines("started").ExpectAbsent("trap /")
	m.Box("sh").Run().ExpectStdoutLines("trap /bin/sh")
}

func TestKubernetesInDoctor(t *testing.T) {
	t.Parallel()
	m, _ := onCluster(t, rig.Enforcing)
	examine := func(settings string, env ...string) rig.Result {
		return m.Agentbox("doctor", "--json", "--profile", m.Write("../profile.yaml", "engine: kubernetes\nimage: any:1\n"+settings)).Env(env...).Run()
	}
	expectFinding(t, examine(""), "kubernetes engine", doctor.OK, "")
	expectFinding(t, examine("kubernetes: {namespace: default}"), "kubernetes engine", doctor.Problem, "may not create pods")
	expectFinding(t, examine("", "KUBECONFIG="+m.Write("kubeconfig", m.Read("~/.kube/config"))), "kubernetes engine", doctor.Problem, "a box can write")
}

func TestKubernetesSettingsReachThePod(t *testing.T) {
	t.Parallel()
	m, cluster := onCluster(t, rig.Enforcing)
	documented := strings.NewReplacer("agents  ", cluster.Namespace, "fleet", "test").Replace(rig.Documented(t, "kubernetes.md", "nodeSelector"))
	manifests := m.Agentbox("run", "--profile", m.Write("../profile.yaml", documented), "--dry-run", "true").OK()
	cluster.Kubectl(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed"}, "handler": "runc"}`, "apply", "--filename=-")
	const fields = "{.runtimeClassName} {.nodeSelector.pool} {.tolerations[0].key} {.imagePullSecrets[0].name} {.activeDeadlineSeconds} " +
		"{.automountServiceAccountToken} {.enableServiceLinks} {.containers[1].resources.limits}"
	admitted := cluster.Kubectl(manifests, "create", "--dry-run=server", "--filename=-", "--output=jsonpath="+strings.ReplaceAll(fields, "{.", "{.spec."))
	if want := `sandboxed agents dedicated registry-login 8400 false false {"cpu":"500m","memory":"1073741824"}`; admitted != want {
		t.Errorf("the cluster admits %q, not %q", admitted, want)
	}

	// In the second, the largest process is init.
	for name, script := range map[string]string{"heap": `python3 -c 'b"x" * 2**29'`, "scratch": "head -c 500M /dev/zero >/tmp/big"} {
		m.BoxSh("echo saved >"+name+"; "+script, "--profile", m.Write("../profile.yaml", "limits: {memory: 128MiB}")).Run().ExpectStatus(137).ExpectStderr("memory limit")
		if m.Read(name) != "saved\n" {
			t.Error("the work is lost")
		}
	}
}

// The cluster reaches no git host and no model, so the Job makes its own repository and runs a command.
func TestKubernetesLauncherAsAJob(t *testing.T) {
	t.Parallel()
	_, cluster := onCluster(t, rig.Enforcing)
	job := strings.NewReplacer(
		"registry.example.com/team/launcher:1", rig.LauncherImage, "registry.example.com/team/dev:1", rig.ClusterImage,
		"git clone", "git init -q $REPOSITORY; git -C $REPOSITORY commit -q --allow-empty -m Start; git clone",
		"--profile ci", "--profile strict", // 8 GiB may not fit the node
		`-p "fix the failing test, and commit"`, `-- sh -c 'git commit -q --allow-empty -m "From the box"; until [ -e /tmp/go ]; do sleep 0.2; done; exit 3'`,
		"agent/fix-test", "agent/fix-test; git -C $REPOSITORY log --format=%s agent/fix-test",
	).Replace(rig.Documented(t, "kubernetes.md", "kind: Job"))
	cluster.Kubectl(job+`---
{apiVersion: v1, kind: Secret, metadata: {name: agentbox}, stringData: {REPOSITORY: /work/origin}}`, "create", "--filename=-")
	t.Cleanup(func() { t.Log(cluster.Kubectl("", "logs", "job/fix-test")) })
	var policy, owner string
	rig.WaitUntil(t, "the policy's owner", func() bool {
		policy, owner, _ = strings.Cut(cluster.Kubectl("", "get", "networkpolicies", "--output=jsonpath={.items[*].metadata.name} {.items[*].metadata.ownerReferences[*].uid}"), " ")
		return owner != ""
	})
	launcher := cluster.Kubectl("", "get", "pods", "--selector=job-name", "--output=jsonpath={.items[0].metadata.uid}")
	if chain := cluster.Kubectl("", "get", "pod", policy, "--output=jsonpath={.metadata.uid} {.metadata.ownerReferences[*].uid}"); chain != owner+" "+launcher {
		t.Errorf("the box and its owner are %q, not %s and %s", chain, owner, launcher)
	}
	cluster.Kubectl("", "exec", policy, "--container=box", "--", "sh", "-c", "(sleep 1; touch /tmp/go) >/dev/null 2>&1 &")
	cluster.Kubectl("", "wait", "job/fix-test", "--for=jsonpath={.status.conditions[0].status}=True", "--timeout=3m")
	if logs := cluster.Kubectl("", "logs", "job/fix-test"); !strings.HasSuffix(logs, "From the box\nStart") {
		t.Errorf("the Job has not pushed the commit of a box that failed:\n%s", logs)
	}
}

// restricted gives `kubectl run` the least that the namespace admits.
func restricted(name string) string {
	return `--overrides={"spec": {"automountServiceAccountToken": false, "containers": [{"name": "` + name + `", "securityContext": {"runAsUser": 1000, "runAsNonRoot": true,
		"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}}]}}`
}

// plainPod has kubectl run the same image.
func plainPod(command ...string) []string {
	name := fmt.Sprint("plain-", time.Now().UnixNano())
	return append([]string{"run", name, "--rm", "-i", "--quiet", "--restart=Never", "--image", rig.ClusterImage, "--override-type=strategic", restricted(name), "--"}, command...)
}

func BenchmarkKubernetes(b *testing.B) {
	m, cluster := onCluster(b, rig.Enforcing)
	cluster.Kubectl("", "create", "role", "attach", "--verb=get,create", "--resource=pods/attach,pods/log")
	cluster.Kubectl("", "create", "rolebinding", "attach", "--role=attach", "--user=dev")
	for i := range 100 {
		m.Write(fmt.Sprintf("src/%d.txt", i), strings.Repeat("text\n", 400))
	}
	m.InitGit()
	for count, rounds := range map[int]int{1: 11, 20: 1} {
		atOnce := func(command func() *rig.Cmd) func() {
			return func() {
				var running []*rig.Process
				for range count {
					p := command().Start()
					p.Stdin.Close()
					running = append(running, p)
				}
				for _, p := range running {
					p.Wait().ExpectStatus(0)
				}
			}
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			rig.Compare(b, rig.Figure{Name: fmt.Sprintf("run true in a Pod, %d at once", count), Peer: "kubectl run", Target: 1.5, Rounds: rounds},
				atOnce(func() *rig.Cmd { return m.Box("true") }), atOnce(func() *rig.Cmd { return m.Command("kubectl", plainPod("true")...) }))
		})
	}
	expectNoPods(b, m)
}
