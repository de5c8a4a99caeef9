// Package trust holds the certificate authority with which the gateway ends
// TLS, and the files that make a box's tools trust it. The authority is made
// once for each user. Its key is in none of those files, and nothing outside a
// box is told to trust it.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"agentbox/launcher/message"
	"agentbox/profiles"
)

const (
	day = 24 * time.Hour
	// Certificates are dated back, as a virtual machine's clock can lag after a sleep.
	backdate      = 7 * day
	leafLife      = 90 * day
	authorityLife = 30 * 365 * day
	maxLeaves     = 1024
)

// Authority issues certificates for names. It reads nothing until it is asked for one.
type Authority struct {
	path string
	load func() (tls.Certificate, error)

	mu     sync.Mutex
	leaves map[profiles.HostName]*tls.Certificate
}

// NewAuthority names the user's authority.
func NewAuthority(dirs profiles.Dirs) *Authority {
	a := &Authority{path: filepath.Join(dirs.State, "authority-v1.pem"), leaves: map[profiles.HostName]*tls.Certificate{}}
	a.load = sync.OnceValues(func() (tls.Certificate, error) {
		if _, err := a.ensure(); err != nil {
			return tls.Certificate{}, err
		}
		pair, err := tls.LoadX509KeyPair(a.path, a.path)
		if err != nil {
			return pair, message.WithFix(fmt.Errorf("cannot read the gateway's certificate authority: %w", err), "delete %s; a new one is made", a.path)
		}
		return pair, nil
	})
	return a
}

// ensure makes the authority if there is none. Of two first runs, one wins and both use its file.
func (a *Authority) ensure() (fs.FileInfo, error) {
	if info, err := os.Stat(a.path); !errors.Is(err, fs.ErrNotExist) {
		return info, err
	}
	made, err := issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "agentbox gateway " + rand.Text()[:8]},
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, MaxPathLenZero: true,
	}, authorityLife, nil)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(made.PrivateKey)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(a.path), 0o700); err != nil {
		return nil, err
	}
	draft := a.path + "." + rand.Text()
	defer os.Remove(draft)
	content := append(encode(made.Certificate[0]), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return nil, err
	}
	if err := os.Link(draft, a.path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Stat(a.path)
}

// Certificate returns a server certificate for name.
func (a *Authority) Certificate(name profiles.HostName) (*tls.Certificate, error) {
	signer, err := a.load()
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[name]; leaf != nil && time.Until(leaf.Leaf.NotAfter) > day {
		return leaf, nil
	}
	leaf, err := issue(&x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"agentbox gateway"}},
		DNSNames:    []string{string(name)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, leafLife, &signer)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[name] = leaf
	return leaf, nil
}

// issue signs template for a new key. With no signer, it signs itself.
func issue(template *x509.Certificate, life time.Duration, signer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-backdate), time.Now().Add(life)
	template.BasicConstraintsValid = true
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: template}, err
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
