package trust

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"strings"
)

// javaStore writes a JKS file of trusted certificates, with Java's usual password.
func javaStore(roots []*x509.Certificate) []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	number := binary.BigEndian.AppendUint32
	text := func(to []byte, s string) []byte {
		return append(binary.BigEndian.AppendUint16(to, uint16(len(s))), s...)
	}
	store := number(number(number(nil, magic), version), uint32(len(roots)))
	for i, root := range roots {
		store = text(number(store, trustedEntry), fmt.Sprint("root-", i))
		store = binary.BigEndian.AppendUint64(store, 0) // the entry's date
		store = append(number(text(store, "X.509"), uint32(len(root.Raw))), root.Raw...)
	}
	digest := sha1.New()
	digest.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"))
	digest.Write(store)
	return digest.Sum(store)
}

// subjectHash is the name under which OpenSSL looks for an issuer in a folder:
// a hash of the subject, with its text in lower case and its spaces collapsed.
func subjectHash(root *x509.Certificate) string {
	digest := sha1.New()
	type attribute struct {
		Type  asn1.ObjectIdentifier
		Value string `asn1:"utf8"`
	}
	type attributeSET []attribute
	var subject []attributeSET
	_, _ = asn1.Unmarshal(root.RawSubject, &subject) // x509 has read it already
	for _, set := range subject {
		for i := range set {
			set[i].Value = strings.Join(strings.Fields(lowerASCII(set[i].Value)), " ")
		}
		der, _ := asn1.Marshal(set)
		digest.Write(der)
	}
	return fmt.Sprintf("%08x", binary.LittleEndian.Uint32(digest.Sum(nil)))
}

func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}

func bundle(roots []*x509.Certificate) []byte {
	var all bytes.Buffer
	for _, root := range roots {
		all.Write(encode(root.Raw))
	}
	return all.Bytes()
}
