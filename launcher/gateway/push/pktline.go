package push

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	flush     = "0000"
	delimiter = "0001"
	maxPacket = 65520
)

// errSection is the end of a section of packets.
var errSection = errors.New("the section has ended")

// readPacket reads one pkt-line, and not a byte more.
func readPacket(r io.Reader) (string, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return "", errors.Join(io.ErrUnexpectedEOF, err)
	}
	if string(header[:]) == flush || string(header[:]) == delimiter {
		return "", errSection
	}
	size, err := strconv.ParseUint(string(header[:]), 16, 16)
	if err != nil || size < 4 || size > maxPacket {
		return "", fmt.Errorf("%q is not a packet length", header)
	}
	data := make([]byte, size-4)
	_, err = io.ReadFull(r, data)
	return string(data), err
}

func readLine(r io.Reader) (string, error) {
	line, err := readPacket(r)
	return strings.TrimSuffix(line, "\n"), err
}

func packet(data string) string { return fmt.Sprintf("%04x%s", len(data)+4, data) }

// sideband reads the data channel of a multiplexed reply.
type sideband struct {
	from io.Reader
	data string
}

func (s *sideband) Read(into []byte) (int, error) {
	for s.data == "" {
		data, err := readPacket(s.from)
		if err != nil {
			return 0, err
		}
		if data, isData := strings.CutPrefix(data, "\x01"); isData {
			s.data = data
		}
	}
	n := copy(into, s.data)
	s.data = s.data[n:]
	return n, nil
}
