package history

import "encoding/hex"

// Many targets name tasks by UUID, which as text would be most of a history.
const (
	uuidBytes = 16
	uuidChars = 36
)

// uuidPairs are the places of a UUID's pairs of digits in its text.
var uuidPairs = [uuidBytes]uint8{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34}

// digitValues holds one more than the value of each lower-case hex digit.
var digitValues = func() (values [256]byte) {
	for value, digit := range "0123456789abcdef" {
		values[digit] = byte(value + 1)
	}
	return values
}()

// packUUID accepts only the spelling that unpackUUID gives back.
func packUUID(text string) (packed [uuidBytes]byte, ok bool) {
	if len(text) != uuidChars || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return packed, false
	}
	for i, at := range uuidPairs {
		high, low := digitValues[text[at]], digitValues[text[at+1]]
		if high == 0 || low == 0 {
			return packed, false
		}
		packed[i] = (high-1)<<4 | (low - 1)
	}
	return packed, true
}

func unpackUUID(packed []byte) string {
	text := [uuidChars]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	for i := range packed {
		hex.Encode(text[uuidPairs[i]:], packed[i:i+1])
	}
	return string(text[:])
}
