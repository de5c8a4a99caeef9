package push

import "encoding/binary"

func (h *history) applyDelta(base, delta []byte) ([]byte, error) {
	var sizes [2]uint64 // of the base and of the result
	for i := range sizes {
		size, n := binary.Uvarint(delta)
		if n <= 0 {
			return nil, errPack
		}
		sizes[i], delta = size, delta[n:]
	}
	if err := h.spend(sizes[1]); err != nil {
		return nil, err
	}
	result := make([]byte, 0, sizes[1])
	for len(delta) > 0 {
		var piece []byte
		if piece, delta = nextPiece(base, delta); piece == nil || len(result)+len(piece) > cap(result) {
			return nil, errPack
		}
		result = append(result, piece...)
	}
	if sizes[0] != uint64(len(base)) || len(result) != cap(result) {
		return nil, errPack
	}
	return result, nil
}

// nextPiece carries out one instruction of a delta. A nil piece means that it is malformed.
func nextPiece(base, delta []byte) (piece, rest []byte) {
	op, rest := delta[0], delta[1:]
	if op&0x80 == 0 {
		if op == 0 || int(op) > len(rest) {
			return nil, nil
		}
		return rest[:op], rest[op:]
	}
	var operands uint64 // four bytes of offset and three of size, each present if its bit is set
	for bit := range 7 {
		if op>>bit&1 == 0 {
			continue
		}
		if len(rest) == 0 {
			return nil, nil
		}
		operands, rest = operands|uint64(rest[0])<<(8*bit), rest[1:]
	}
	offset, size := operands&0xffffffff, operands>>32
	if size == 0 {
		size = 0x10000
	}
	if offset+size > uint64(len(base)) {
		return nil, nil
	}
	return base[offset : offset+size], rest
}
