package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gopkg.in/yaml.v3"

	"agentbox/launcher/disk"
	"agentbox/launcher/engine"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

// requestPatience bounds one call. The flag for that would make kubectl ignore a service account.
const requestPatience = time.Minute

// pod is how to reach one run's Pod. It is stored before the Pod is made, so that
// a later process finds it whatever its own variables and current context are.
type pod struct {
	Run       string `json:"run"`
	Kubectl   string `json:"kubectl"`
	Context   string `json:"context"`
	Namespace string `json:"namespace"`
	// Env is PATH and KUBECONFIG.
	Env  []string `json:"env"`
	Init []string `json:"init"`

	dir string
	// refused is set while the cluster is not known to have taken anything.
	refused bool
	// reached is set once this process has been let into the Pod.
	reached bool
}

func (p *pod) name() string { return engine.ContainerName(p.Run) }
func (p *pod) file() string { return filepath.Join(p.dir, "pod.json") }

// Logins lists the kubeconfig files.
func (Engine) Logins(home string) []string {
	var files []string
	for _, file := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
		if whole, err := filepath.Abs(file); file != "" && err == nil {
			files = append(files, whole)
		}
	}
	if files == nil {
		return []string{filepath.Join(home, ".kube", "config")}
	}
	return files
}

// currentContext is read here, which saves starting a kubectl.
// A service account has none, and kubectl reports a file that is broken.
func currentContext(files []string) string {
	for _, file := range files {
		var config struct {
			Current string `yaml:"current-context"`
		}
		if text, _ := os.ReadFile(file); yaml.Unmarshal(text, &config) == nil && config.Current != "" {
			return config.Current
		}
	}
	return ""
}

// newPod fixes the context, so that a later `kubectl config use-context` cannot send the run's requests elsewhere.
func newPod(settings profiles.Kubernetes, home string) (*pod, error) {
	program, err := exec.LookPath("kubectl")
	if err != nil {
		return nil, message.WithFix(errors.New("the kubernetes engine needs kubectl, which is not on PATH"), "install it, outside the project")
	}
	files, env := Engine{}.Logins(home), []string{"PATH=" + os.Getenv("PATH"), "KUBECONFIG="}
	if os.Getenv("KUBECONFIG") != "" {
		env[1] += strings.Join(files, string(filepath.ListSeparator))
	}
	return &pod{Kubectl: program, Context: cmp.Or(settings.Context, currentContext(files)), Namespace: settings.Namespace, Env: env}, nil
}

// command is out of the reach of the terminal's signals, and of the project's files.
func (p *pod) command(ctx context.Context, args ...string) (*exec.Cmd, *message.Head) {
	var flags []string
	if p.Context != "" {
		flags = append(flags, "--context="+p.Context)
	}
	if p.Namespace != "" {
		flags = append(flags, "--namespace="+p.Namespace)
	}
	cmd, said := exec.CommandContext(ctx, p.Kubectl, slices.Concat(args[:1], flags, args[1:])...), &message.Head{Limit: 8192}
	cmd.Dir, cmd.Env, cmd.Stderr = "/", append(os.Environ(), p.Env...), said
	// A kuberc can add default flags to any command, such as --interactive to delete.
	cmd.Env = append(cmd.Env, "KUBERC=off")
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	return cmd, said
}

func (p *pod) call(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	cmd, said := p.command(ctx, args...)
	cmd.Env = append(cmd.Env, "GOGC=800") // a quarter of so short a life would go on collecting garbage
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	if err != nil {
		err = failure(said.String(), err)
	}
	return output, err
}

var errDenied = errors.New("the cluster denied a request")

// failure explains a kubectl that has failed, from the last lines that it wrote.
func failure(said string, exit error) error {
	var lines []string
	for line := range strings.Lines(said) {
		// The rest is its log, such as "E0102 15:04:05.000000 ...".
		if line = strings.TrimSpace(line); line != "" && (len(line) < 9 || line[5] != ' ' || line[8] != ':') {
			lines = append(lines, line)
		}
	}
	text := strings.Join(lines, "\n")
	switch {
	case strings.Contains(text, "Unauthorized"), strings.Contains(text, "must be logged in"):
		return message.WithFix(fmt.Errorf("%w: %s", errDenied, text), "log in to the cluster again, and try `kubectl get pods`")
	case strings.Contains(strings.ToLower(text), "forbidden"), strings.Contains(text, "denied the request"):
		return message.WithFix(fmt.Errorf("%w: %s", errDenied, text), "ask for the role in docs/kubernetes.md, or change what the message names")
	case text == "":
		text = exit.Error()
	}
	return message.WithFix(fmt.Errorf("kubectl failed: %s", text), "try `kubectl get pods`, and check the profile's `kubernetes` keys")
}

func (p *pod) create(ctx context.Context, objects list) error {
	text, err := json.Marshal(objects)
	if err = errors.Join(err, disk.Save(p.file(), p)); err != nil {
		return err
	}
	// An interrupted request might still be carried out, after the clean-up.
	namespaces, err := p.call(context.WithoutCancel(ctx), text, "create", "--validate=false", "--filename=-", `--output=jsonpath={.metadata.namespace}{"\n"}`)
	if p.refused = len(namespaces) == 0; p.refused {
		return err
	}
	p.Namespace, _, _ = strings.Cut(string(namespaces), "\n")
	return errors.Join(err, disk.Save(p.file(), p))
}

// remove deletes the Pod and its policy. Unless the box is known to have ended, the policy stays until the Pod has gone.
func (p *pod) remove(ended bool) (err error) {
	defer os.Remove(p.file())
	discard := func(kinds string, flags ...string) error {
		_, err := p.call(context.Background(), nil, append([]string{"delete", kinds, p.name(), "--ignore-not-found"}, flags...)...)
		return err
	}
	if ended {
		err = discard("pods,networkpolicies", "--force", "--grace-period=0", "--wait=false")
	} else if err = discard("pods", "--now"); err == nil {
		err = discard("networkpolicies", "--wait=false")
	}
	if err == nil || p.refused {
		return nil
	}
	return fmt.Errorf("the Pod may be left; it stops by itself, and `kubectl delete pods,networkpolicies %s` removes it\n%w", p.name(), err)
}
