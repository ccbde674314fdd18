package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A frame is a head and a compressed payload, each followed by its CRC-32C. The
// head is the format version, the kind and the payload's length. With a checksum
// of its own, a damaged length cannot pass for a torn tail. Version 2 added the parts,
// so it reads version 1 as it is.
const (
	formatVersion = 2
	headBytes     = 1 + 1 + 4
	checksumBytes = 4
	maxPayload    = 1 << 31
)

type frameKind byte

const (
	// A segment is a snapshot and then blocks. The last of a finished run has an end.
	kindSnapshot frameKind = 'S'
	kindBlock    frameKind = 'B'
	kindEnd      frameKind = 'E'
	// Among the first blocks of each segment after the first is the follower's state, in parts.
	kindPart frameKind = 'P'
)

var (
	errTorn     = errors.New("it ends in the middle of a write")
	errChecksum = errors.New("a checksum does not match")
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

// Neither constructor can fail with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPayload))
		return decoder
	})
)

func encodeFrame(kind frameKind, payload []byte) []byte {
	const payloadAt = headBytes + checksumBytes
	frame := compressor().EncodeAll(payload, make([]byte, payloadAt, payloadAt+len(payload)+64))
	frame[0], frame[1] = formatVersion, byte(kind)
	binary.LittleEndian.PutUint32(frame[2:], uint32(len(frame)-payloadAt))
	binary.LittleEndian.PutUint32(frame[headBytes:], crc32.Checksum(frame[:headBytes], castagnoli))
	return binary.LittleEndian.AppendUint32(frame, crc32.Checksum(frame[payloadAt:], castagnoli))
}

// frameReader reads the frames in the first size bytes of its source.
type frameReader struct {
	source *bufio.Reader
	left   int64
}

func newFrameReader(source io.Reader, size int64) *frameReader {
	return &frameReader{bufio.NewReader(io.LimitReader(source, size)), size}
}

// next returns io.EOF after the last whole frame, or errTorn if a part of one follows.
func (r *frameReader) next() (frameKind, []byte, error) {
	if r.left == 0 {
		return 0, nil, io.EOF
	}
	head, err := r.checked(headBytes)
	if err != nil {
		return 0, nil, err
	}
	if head[0] == 0 || head[0] > formatVersion {
		return 0, nil, fmt.Errorf("it has format %d, and this leasesoak reads up to %d", head[0], formatVersion)
	}
	compressed, err := r.checked(int64(binary.LittleEndian.Uint32(head[2:])))
	if err != nil {
		return 0, nil, err
	}
	payload, err := decompressor().DecodeAll(compressed, nil)
	return frameKind(head[1]), payload, err
}

// checked reads size bytes and their checksum.
func (r *frameReader) checked(size int64) ([]byte, error) {
	if size+checksumBytes > r.left {
		return nil, errTorn
	}
	data := make([]byte, size+checksumBytes)
	if _, err := io.ReadFull(r.source, data); err != nil {
		if errors.Is(err, io.EOF) {
			// The file has shrunk, which must not look like its proper end.
			err = io.ErrUnexpectedEOF
		}
		return nil, err
	}
	r.left -= int64(len(data))
	if crc32.Checksum(data[:size], castagnoli) == binary.LittleEndian.Uint32(data[size:]) {
		return data[:size], nil
	}
	// A power cut can leave a file at its new length, with zeros for its last bytes.
	if data[len(data)-1] == 0 && r.onlyZerosLeft() {
		return nil, errTorn
	}
	return nil, errChecksum
}

func (r *frameReader) onlyZerosLeft() bool {
	for {
		if b, err := r.source.ReadByte(); err != nil || b != 0 {
			return errors.Is(err, io.EOF)
		}
	}
}
