package guard

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// openDesk serves a Desk with that webhook, and gives a hook that asks it about make.
func openDesk(t *testing.T, webhook string) (hook Hook, address string, log chan Event) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	log, address = make(chan Event, 16), listener.Addr().String()
	desk := &Desk{Webhook: Webhook{URL: webhook, Run: "run-1"}, Log: func(event Event) error { log <- event; return nil }}
	go desk.Serve(t.Context(), listener)
	return askingHook(address), address, log
}

func askingHook(address string) Hook {
	settle := func(event Event) Decision { return tell(address, event) }
	return hookWith(Claude, Setting{Ask: []string{"Bash(make *)"}, Unattended: true, settle: settle})
}

func TestOnlyAClearYesFromTheWebhookAllows(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   Verdict
	}{
		{200, `{"decision":"allow"}`, Allow},
		{200, `{"decision":"deny","reason":"not today"}`, Deny},
		{200, `{"decision":"maybe"}`, Deny},
		{200, `allow`, Deny},
		{200, ``, Deny},
		{500, `{"decision":"allow"}`, Deny},
		{307, `{"decision":"allow"}`, Deny},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/moved" {
				w.Header().Set("Location", "/moved")
				w.WriteHeader(c.status)
			}
			_, _ = io.WriteString(w, c.body)
		}))
		hook, _, log := openDesk(t, server.URL+"/secret-token")
		if got := hook.decide(shellInput(Claude, "make", "/")); got.Verdict != c.want || (<-log).Verdict != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
		server.Close()
		if got := hook.decide(shellInput(Claude, "make", "/")); got.Verdict != Deny || strings.Contains(got.Reason, "secret-token") {
			t.Errorf("with the webhook gone: %+v", got)
		}
	}
}

func TestAllowAlwaysCoversThatCallAlone(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		var question webhookRequest
		if json.NewDecoder(r.Body).Decode(&question) == nil && question.Subject == "make a" && question.Run == "run-1" && question.Rule == "Bash(make *)" {
			_, _ = io.WriteString(w, `{"decision":"allow_always"}`)
		}
	}))
	defer server.Close()
	hook, _, _ := openDesk(t, server.URL)
	for _, step := range []struct {
		line  string
		want  Verdict
		asked int32
	}{{"make a", Allow, 1}, {"make a", Allow, 1}, {"ls", Pass, 1}, {"make a; sudo id", Deny, 1}, {"make b", Deny, 2}} {
		if got := hook.decide(shellInput(Claude, step.line, "/")); got.Verdict != step.want || asked.Load() != step.asked {
			t.Errorf("%+v: got %+v after %d questions", step, got, asked.Load())
		}
	}
}

func TestAnAskIsDeniedWhenNobodyAnswers(t *testing.T) {
	hook, _, log := openDesk(t, "")
	if got := hook.decide(shellInput(Claude, "make", "/")); got.Verdict != Deny || (<-log).Verdict != Deny {
		t.Errorf("with no webhook: %+v", got)
	}
	alone := askingHook("no address")
	if ask, pass := alone.decide(shellInput(Claude, "make", "/")), alone.decide(shellInput(Claude, "ls", "/")); ask.Verdict != Deny || pass.Verdict != Pass {
		t.Errorf("with no launcher: %+v, %+v", ask, pass)
	}
}

func TestTheDeskBoundsWhatItIsSent(t *testing.T) {
	_, address, log := openDesk(t, "")
	if _, err := exchange(address, Event{Subject: strings.Repeat("x", maxMessage)}, deadline); err == nil {
		t.Error("an oversized message was answered")
	}
	if _, err := exchange(address, Event{Subject: strings.Repeat("y", maxMessage/2)}, deadline); err != nil {
		t.Fatal(err)
	}
	if got := (<-log).Subject; got != strings.Repeat("y", maxLogged)+"..." {
		t.Errorf("logged %d bytes of %.1s", len(got), got)
	}
}
