package link

import (
	"bytes"
	"testing"
)

func FuzzReceive(f *testing.F) {
	var valid bytes.Buffer
	if err := Send(&valid, Reply{Error: "no", Files: []FileInfo{{Ino: 1}}}); err != nil {
		f.Fatal(err)
	}
	f.Add(valid.Bytes())
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, message []byte) {
		const next = "the stream goes on"
		if _, err := Receive[Reply](bytes.NewReader(message)); err != nil {
			return
		}
		stream := bytes.NewBuffer(append(bytes.Clone(message), next...))
		if _, err := Receive[Reply](stream); err != nil || !bytes.HasSuffix(stream.Bytes(), []byte(next)) {
			t.Errorf("read past the message, or failed with more behind it: %v", err)
		}
	})
}
