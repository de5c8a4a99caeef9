package push

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	maxReply = 1 << 30
	maxWants = 256
)

// Remote is the repository that a push is for.
type Remote struct {
	URL string
	// Authorization is the client's own, for a host whose credential Transport does not add.
	Authorization []string
	Transport     http.RoundTripper
}

// ask sends a GET, or a version 2 command if there is one, and hands the reply to read.
func (r Remote) ask(ctx context.Context, path, command string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+path, strings.NewReader(command))
	if err != nil {
		return err
	}
	request.Header["Authorization"] = r.Authorization
	request.Header.Set("User-Agent", "git/agentbox")
	if command != "" {
		request.Method = http.MethodPost
		request.Header.Set("Git-Protocol", "version=2")
		request.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		request.Header.Set("Accept", "application/x-git-upload-pack-result")
	}
	reply, err := r.Transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the remote answered %d", reply.StatusCode)
	}
	return read(bufio.NewReader(io.LimitReader(reply.Body, maxReply)))
}

// tips returns the ids that the remote has for the refs of updates.
func (r Remote) tips(ctx context.Context, updates []Update) (map[string]string, error) {
	tips := map[string]string{}
	for _, update := range updates {
		tips[update.Ref] = strings.Repeat("0", len(update.Old))
	}
	return tips, r.ask(ctx, "/info/refs?service=git-receive-pack", "", func(reply io.Reader) error {
		for sections := 0; sections < 2; { // the service's name, then the refs
			line, err := readLine(reply)
			if errors.Is(err, errSection) {
				sections++
			} else if err != nil {
				return errors.New("the remote's list of refs is malformed")
			}
			line, _, _ = strings.Cut(line, "\x00")
			if id, ref, _ := strings.Cut(line, " "); tips[ref] != "" {
				tips[ref] = id
			}
		}
		return nil
	})
}

// fetch adds the commits that lead from have to wants. A push leaves out what the remote already has.
func (r Remote) fetch(ctx context.Context, into *history, wants []string, have string) error {
	command := packet("command=fetch\n")
	if len(have) == 64 {
		command += packet("object-format=sha256\n")
	}
	command += delimiter + packet("ofs-delta\n") + packet("no-progress\n") + packet("have "+have+"\n")
	for _, want := range wants[:min(len(wants), maxWants)] {
		command += packet("want " + want + "\n")
	}
	try := func(filter string) error {
		return r.ask(ctx, "/git-upload-pack", command+filter+packet("done\n")+flush, func(reply io.Reader) error {
			for { // past the shallow-info of a remote that is shallow itself
				if line, err := readLine(reply); line == "packfile" {
					return into.readPack(&sideband{from: reply})
				} else if err != nil && !errors.Is(err, errSection) {
					return errors.New("the remote did not send the commits that the push builds on")
				}
			}
		})
	}
	// Not every server can leave the files out.
	if try(packet("filter tree:0\n")) == nil {
		return nil
	}
	return try("")
}
