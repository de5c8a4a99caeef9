package mockmodel

import (
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"slices"
)

// sendBedrockEvents frames Anthropic events in AWS's binary event stream.
func sendBedrockEvents(w http.ResponseWriter, events []object) {
	const stringType, framingBytes = 7, 16
	var headers []byte
	for name, value := range map[string]string{":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"} {
		headers = slices.Concat(headers, []byte{byte(len(name))}, []byte(name), []byte{stringType, 0, byte(len(value))}, []byte(value))
	}
	appendChecksum := func(data []byte) []byte { return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)) }
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	for _, event := range events {
		payload := []byte(encode(object{"bytes": []byte(encode(event))}))
		prelude := binary.BigEndian.AppendUint32(nil, uint32(framingBytes+len(headers)+len(payload)))
		prelude = binary.BigEndian.AppendUint32(prelude, uint32(len(headers)))
		_, _ = w.Write(appendChecksum(slices.Concat(appendChecksum(prelude), headers, payload))) // the client may have left
	}
}
