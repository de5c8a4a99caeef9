package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// CAFile holds the test CA on every machine, in place of the system's bundle.
const CAFile = "/etc/ssl/certs/ca-certificates.crt"

// CA is the certificate, as PEM, that signs those of the mock internet.
func CA() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority().Leaf.Raw}))
}

// TLSConfig is for a server that has a valid certificate for any name that it is asked for.
func TLSConfig() *tls.Config {
	return &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "" {
				return Certificate(hello.Conn.LocalAddr().(*net.TCPAddr).IP.String()), nil
			}
			return Certificate(hello.ServerName), nil
		},
	}
}

var certificates sync.Map

// Certificate is what the mock internet presents for a name or an address. It never changes.
func Certificate(name string) *tls.Certificate {
	certificate, ok := certificates.Load(name)
	if !ok {
		template := &x509.Certificate{
			Subject:     pkix.Name{Organization: []string{"mock internet"}},
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
			DNSNames:    []string{name},
		}
		if ip := net.ParseIP(name); ip != nil {
			template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
		}
		certificate, _ = certificates.LoadOrStore(name, issue(template, authority()))
	}
	return certificate.(*tls.Certificate)
}

var authority = sync.OnceValue(func() *tls.Certificate {
	return issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "mock internet CA"},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, nil)
})

// issue signs with the new key itself when there is no issuer.
func issue(template *x509.Certificate, issuer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(48*time.Hour)
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
