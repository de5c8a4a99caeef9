package login

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"agentbox/profiles"
)

func storeWith(t *testing.T, left time.Duration, server http.HandlerFunc) Store {
	t.Helper()
	vendor := httptest.NewServer(server)
	t.Cleanup(vendor.Close)
	store := Store{Dirs: profiles.Dirs{State: t.TempDir()}, Agent: "claude"}
	err := store.Save(Login{Secret: "old", Refresh: "once", Issued: time.Now().Add(-time.Hour), Expires: time.Now().Add(left), Client: Client{TokenURL: vendor.URL}})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestParallelAskersShareOneRenewal(t *testing.T) {
	var renewals atomic.Int32
	store := storeWith(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
		renewals.Add(1)
		fmt.Fprint(w, `{"access_token": "new", "refresh_token": "next", "expires_in": 3600}`)
	})
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	var askers sync.WaitGroup
	for range 16 {
		askers.Go(func() {
			if token, err := (&Session{Store: store}).GetToken(gone); token != "new" {
				t.Errorf("got %q, %v", token, err)
			}
		})
	}
	askers.Wait()
	saved, _ := store.Load()
	if info, _ := os.Stat(store.path(".json")); renewals.Load() != 1 || saved.Refresh != "next" || info.Mode() != 0o600 {
		t.Errorf("%d renewals left %+v with mode %v", renewals.Load(), saved, info.Mode())
	}
}

func TestAFailedRenewalLosesNothing(t *testing.T) {
	redirect := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			t.Error("the refresh token followed a redirect")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}
	if token, err := (&Session{Store: storeWith(t, time.Minute, redirect)}).GetToken(t.Context()); token != "old" {
		t.Errorf("a token that is still good gave %q, %v", token, err)
	}
	expired := storeWith(t, -time.Minute, redirect)
	if _, err := (&Session{Store: expired}).GetToken(t.Context()); err == nil || !strings.Contains(err.Error(), "answered 307") {
		t.Errorf("an expired token gave %v", err)
	}
	if saved, _ := expired.Load(); saved.Refresh != "once" {
		t.Errorf("the login is now %+v", saved)
	}
}
