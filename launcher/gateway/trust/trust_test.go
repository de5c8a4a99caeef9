package trust

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

func prepared(t *testing.T, dirs profiles.Dirs) *Files {
	t.Helper()
	files := NewFiles(dirs)
	if err := files.Prepare(&plan.Plan{Mounts: []plan.Mount{{Source: dirs.Home, Why: "private home"}}}); err != nil {
		t.Error(err)
	}
	return files
}

func freshDirs(t *testing.T) profiles.Dirs {
	return profiles.Dirs{Home: t.TempDir(), State: t.TempDir(), Cache: t.TempDir()}
}

func expectTrusted(t *testing.T, files *Files) {
	t.Helper()
	leaf, err := files.Authority.Certificate("a.test")
	rig.Check(t, err)
	// By the folder alone, as where OpenSSL has no default bundle.
	verify := exec.Command(rig.Program(t, "openssl"), "verify", "-x509_strict", "-no-CAfile", "-no-CAstore", "-CApath", filepath.Join(files.dir, "certs"))
	verify.Stdin = strings.NewReader(string(encode(leaf.Certificate[0])))
	if out, err := verify.CombinedOutput(); err != nil {
		t.Fatalf("openssl: %s", out)
	}
}

func TestFirstRunsAgreeOnOneAuthority(t *testing.T) {
	dirs := freshDirs(t)
	all := make([]*Files, 4)
	var runs sync.WaitGroup
	for i := range all {
		runs.Go(func() { all[i] = prepared(t, dirs) })
	}
	runs.Wait()
	for _, files := range all {
		expectTrusted(t, files)
	}
	rig.Check(t, os.Remove(all[0].Authority.path))
	expectTrusted(t, prepared(t, dirs))
}

func TestNoKeyIsInTheFiles(t *testing.T) {
	corporate := prepared(t, freshDirs(t)).Authority // a certificate and its key in one file
	t.Setenv("NODE_EXTRA_CA_CERTS", corporate.path)
	dir := prepared(t, freshDirs(t)).dir
	pair, err := corporate.load()
	rig.Check(t, err)
	if all, _ := os.ReadFile(filepath.Join(dir, "certs/ca-certificates.crt")); !strings.Contains(string(all), string(encode(pair.Leaf.Raw))) {
		t.Error("the caller's certificate is missing")
	}
	if found, _ := exec.Command("grep", "-rl", "PRIVATE KEY", dir).Output(); len(found) > 0 {
		t.Errorf("a key is in %s", found)
	}
}

func TestNodeGetsOnlyTheRootsThatItLacks(t *testing.T) {
	known := rootsAt(publicRoots...)
	if known == nil {
		rig.Need(t, errors.New("this system keeps no list of public roots"), "install ca-certificates")
	}
	public := string(encode(known[0].Raw))
	made, err := issue(&x509.Certificate{}, day, nil)
	rig.Check(t, err)
	private, both := string(encode(made.Certificate[0])), filepath.Join(t.TempDir(), "both.pem")
	rig.Check(t, os.WriteFile(both, []byte(public+private), 0o600))
	t.Setenv("SSL_CERT_FILE", both)
	dirs := freshDirs(t)
	for _, given := range []string{"", both} {
		t.Setenv("NODE_EXTRA_CA_CERTS", given)
		extra, err := os.ReadFile(filepath.Join(prepared(t, dirs).dir, "certs/node/extra.pem"))
		if err != nil || !strings.Contains(string(extra), private) || strings.Contains(string(extra), public) != (given != "") {
			t.Errorf("with NODE_EXTRA_CA_CERTS=%s, Node gets the wrong roots: %v", given, err)
		}
	}
}

func TestCertificatesAsTheyAreSaved(t *testing.T) {
	made, err := issue(&x509.Certificate{}, day, nil)
	rig.Check(t, err)
	der := made.Certificate[0]
	text := string(encode(der))
	for content, want := range map[string]int{
		string(der): 1,
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"):          1,
		"\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00"): 1,
		strings.TrimSpace(text) + text:                             2,
		"no certificate":                                           0,
	} {
		if got := certificatesIn([]byte(content)); len(got) != want {
			t.Errorf("%.20q has %d certificates, want %d", content, len(got), want)
		}
	}
}

func TestTheHomesOwnFilesStay(t *testing.T) {
	dirs, outside := freshDirs(t), filepath.Join(t.TempDir(), "outside")
	rig.Check(t, os.WriteFile(filepath.Join(dirs.Home, ".npmrc"), []byte("mine"), 0o600))
	rig.Check(t, os.Symlink(outside, filepath.Join(dirs.Home, ".mavenrc")))
	prepared(t, dirs)
	if own, _ := os.ReadFile(filepath.Join(dirs.Home, ".npmrc")); string(own) != "mine" {
		t.Errorf(".npmrc became %q", own)
	}
	if _, err := os.Stat(outside); err == nil {
		t.Error("a link in the home was followed")
	}
}

func TestSubjectHashIsOpenSSLs(t *testing.T) {
	made, err := issue(&x509.Certificate{Subject: pkix.Name{Country: []string{"DE"}, Organization: []string{" Ärger  & SÖHNE "}, CommonName: "Root CA"}}, day, nil)
	rig.Check(t, err)
	root, err := x509.ParseCertificate(made.Certificate[0])
	rig.Check(t, err)
	hash := exec.Command(rig.Program(t, "openssl"), "x509", "-noout", "-subject_hash")
	hash.Stdin = strings.NewReader(string(encode(root.Raw)))
	if want, _ := hash.Output(); subjectHash(root)+"\n" != string(want) {
		t.Errorf("the hash is %s, want %s", subjectHash(root), want)
	}
}
