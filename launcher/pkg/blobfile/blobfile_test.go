package blobfile

import (
	"bytes"
	"os"
	"testing"
)

func TestGrowingStringTakesBoundedSpace(t *testing.T) {
	file, err := Open(t.TempDir()+"/blobs", os.O_RDWR|os.O_CREATE)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	const maxLength = 1000
	var refs [2]Ref
	for length := 1; length <= maxLength; length++ {
		for i := range refs {
			refs[i] = file.Reserve(refs[i].Pack().Unpack(), length)
			if err := file.Write(refs[i], bytes.Repeat([]byte{byte(i)}, length)); err != nil {
				t.Fatal(err)
			}
		}
		for i, ref := range refs {
			if data, err := file.Read(ref, int64(length)); err != nil || bytes.Count(data, []byte{byte(i)}) != length {
				t.Fatalf("string %d at length %d is %v, error %v", i, length, data, err)
			}
		}
	}
	if limit := int64(len(refs)) * 4 * maxLength; file.Size() > limit {
		t.Errorf("size is %d, expected at most %d", file.Size(), limit)
	}
}
