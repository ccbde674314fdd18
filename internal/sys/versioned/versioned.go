// Package versioned is the framing that checkpoints and batches share: one line of
// JSON that opens with its format, and then any binary data. It also reads
// format 1, which was gob. It does not know what the formats hold.
package versioned

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"fmt"
)

const opening = `{"format":`

// Encode writes a struct whose first field is "format", and the binary data after it.
func Encode(value any, binary []byte) ([]byte, error) {
	line, err := json.Marshal(value)
	if err != nil || len(binary) == 0 {
		return line, err
	}
	return append(append(line, '\n'), binary...), nil
}

// IsGob reports whether data is in format 1. No gob stream opens like JSON.
func IsGob(data []byte) bool { return !bytes.HasPrefix(data, []byte(opening)) }

// DecodeGob reads format 1. Gob matches fields by their names in Go, so those of
// the value's type must never be renamed.
func DecodeGob(data []byte, value any) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(value)
}

// Decode reads what [Encode] wrote in the given format, and returns the binary data.
func Decode(data []byte, format int, value any) (binary []byte, err error) {
	var found int
	if _, err := fmt.Fscanf(bytes.NewReader(data), opening+"%d", &found); err != nil {
		return nil, fmt.Errorf("it does not say what format it has: %w", err)
	}
	if found != format {
		return nil, fmt.Errorf("it has format %d, and this leasesoak reads up to %d", found, format)
	}
	line, binary, _ := bytes.Cut(data, []byte("\n"))
	return binary, json.Unmarshal(line, value)
}
