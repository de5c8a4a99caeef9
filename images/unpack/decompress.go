package unpack

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os/exec"

	"agentbox/launcher/message"
)

// Decompress goes by the first bytes, as media types are often wrong.
func Decompress(data io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(data, 256<<10)
	magic, _ := buffered.Peek(4) // a failure shows again in the next read
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case string(magic) == "\x28\xb5\x2f\xfd":
		return throughZstd(buffered)
	}
	return io.NopCloser(buffered), nil
}

// throughZstd uses the program, since the library's tables would slow every start of agentbox.
func throughZstd(data io.Reader) (io.ReadCloser, error) {
	plain, output := io.Pipe()
	var said bytes.Buffer
	zstd := exec.Command("zstd", "--decompress", "--stdout")
	zstd.Stdin, zstd.Stdout, zstd.Stderr = data, output, &said
	if err := zstd.Start(); errors.Is(err, exec.ErrNotFound) {
		return nil, message.WithFix(errors.New("the archive is compressed with zstd, which is not installed"), "install your system's zstd package")
	} else if err != nil {
		return nil, err
	}
	go func() {
		if err := zstd.Wait(); err != nil {
			output.CloseWithError(fmt.Errorf("zstd: %w: %s", err, bytes.TrimSpace(said.Bytes())))
		}
		_ = output.Close()
	}()
	return plain, nil
}
