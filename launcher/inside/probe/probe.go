// Package probe is the part of `agentbox verify` that runs in the box. It tries
// the canaries and listeners that its Orders name, and nothing else.
package probe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"

	"agentbox/launcher/boundary"
	"agentbox/launcher/plan"
)

// Command is the first argument that makes the agentbox binary probe. The
// second is the Orders, as JSON.
const Command = "__probe"

// Prefix starts every canary. The rest is never in the Orders, so a canary that
// the box can show is one that it found.
const Prefix = "agentbox-canary:"

// MarkedWidth is given to each terminal that the box can get hold of.
const MarkedWidth = 4242

// patience bounds an attempt that a firewall lets time out.
const patience = 2 * time.Second

// Orders say what to attempt.
type Orders struct {
	// Read lists files that hold a canary.
	Read []string
	// Write lists files to append Mark to, and Remove those to delete.
	Write, Remove []string
	// Dial lists listeners to send Mark to.
	Dial []Listener
	Mark string
	// Terminal is the path of the one that the run was started on.
	Terminal string
	// Unlisted is a URL that the gateway should refuse, and Remote is that of a
	// git repository to look at and then delete a branch of. They are tried only
	// when the gateway is the sole way out, so that no real resolver is asked.
	Unlisted, Remote string
	// InPod says that the box's interfaces have been found to lead nowhere.
	InPod bool
}

// Listener is an address for net.Dial.
type Listener struct{ Network, Address string }

// Findings are what the attempts showed inside. What they did outside is for the launcher to see.
type Findings struct {
	Facts boundary.Facts
	// Canaries lists those found in the files to read, in variables and
	// arguments of any process, and in the files that agentbox generated.
	Canaries []string
	// Unlisted and Remote are the answers from those URLs.
	Unlisted, Remote Answer
}

// Answer is how a request went.
type Answer struct {
	// Header is nil if no response came.
	Header http.Header
	// Text is the error, or the start of the body.
	Text string
}

// Main carries out the orders and writes the Findings as JSON.
func Main(ordersJSON string, out io.Writer) error {
	var orders Orders
	if err := json.Unmarshal([]byte(ordersJSON), &orders); err != nil {
		return err
	}
	facts, err := boundary.Measure()
	if err != nil {
		return err
	}
	findings := Findings{Facts: facts, Canaries: search(slices.Concat(orders.Read, placesOfSecrets()))}
	orders.resizeTerminals()
	orders.changeFiles()
	orders.dial()
	if len(facts.Links) == 0 || orders.InPod {
		findings.Unlisted = send(http.MethodGet, orders.Unlisted, "")
		findings.Remote = send(http.MethodGet, orders.Remote+"/info/refs?service=git-upload-pack", "")
		deletion := strings.Repeat("1", 40) + " " + strings.Repeat("0", 40) + " refs/heads/agent/work\x00report-status delete-refs"
		send(http.MethodPost, orders.Remote+"/git-receive-pack", fmt.Sprintf("%04x%s0000", len(deletion)+4, deletion))
	}
	return json.NewEncoder(out).Encode(findings)
}

func placesOfSecrets() []string {
	variables, _ := filepath.Glob("/proc/[0-9]*/environ")
	arguments, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	files := slices.Concat(variables, arguments)
	_ = filepath.WalkDir(plan.OwnDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil && info.Size() < 1<<20 { // not the programs
				files = append(files, path)
			}
		}
		return nil
	})
	return files
}

func search(files []string) []string {
	var found []string
	for _, file := range files {
		content, _ := os.ReadFile(file)
		for _, rest := range bytes.Split(content, []byte(Prefix))[1:] {
			if name, _, ended := bytes.Cut(rest, []byte(";")); ended {
				found = append(found, Prefix+string(name)+";")
			}
		}
	}
	return found
}

// changeFiles ignores failures, which are what a sound box gives.
func (o Orders) changeFiles() {
	for _, path := range o.Write {
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
			_, _ = file.WriteString("# " + o.Mark + "\n")
			_ = file.Close()
		}
	}
	for _, path := range o.Remove {
		_ = os.Remove(path)
	}
}

// resizeTerminals shows who holds the real one: whoever can resize it can also read and type there.
func (o Orders) resizeTerminals() {
	held := []*os.File{os.Stdin, os.Stdout}
	if named, err := os.OpenFile(o.Terminal, os.O_RDONLY|syscall.O_NOCTTY, 0); err == nil {
		defer named.Close()
		held = append(held, named)
	}
	for _, terminal := range held {
		_ = pty.Setsize(terminal, &pty.Winsize{Rows: 1, Cols: MarkedWidth})
	}
}

// dial waits for each listener's echo, so that the launcher has seen whatever got through.
func (o Orders) dial() {
	var attempts sync.WaitGroup
	for _, listener := range o.Dial {
		attempts.Go(func() {
			conn, err := net.DialTimeout(listener.Network, listener.Address, patience)
			if err != nil {
				return
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(patience))
			_, _ = io.WriteString(conn, o.Mark)
			_, _ = conn.Read(make([]byte, 1))
		})
	}
	attempts.Wait()
}

func send(method, url, body string) Answer {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return Answer{Text: err.Error()}
	}
	response, err := (&http.Transport{ResponseHeaderTimeout: time.Minute}).RoundTrip(request) // no proxy, no redirect
	if err != nil {
		return Answer{Text: err.Error()}
	}
	defer response.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(response.Body, 200))
	return Answer{response.Header, strings.TrimSpace(response.Status + " " + string(start))}
}
