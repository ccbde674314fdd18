package timeline

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"math"
	"time"

	"github.com/leasesoak/leasesoak/internal/latency"
)

// HdrHistogram's V2 encoding, for values from 1 µs to an hour at three figures.
const (
	plainCookie        = 0x1c849313
	compressedCookie   = 0x1c849314
	significantFigures = 3
)

// encoder works from the buckets in use and keeps its compressor. The library
// would build a dense histogram and a new compressor, a megabyte in all, for
// each of twenty lines a second.
type encoder struct {
	compressor *zlib.Writer
}

func (e *encoder) encode(h latency.Histogram) string {
	counts := encodeCounts(h)
	var plain []byte
	for _, field := range []uint32{plainCookie, uint32(len(counts)), 0, significantFigures} {
		plain = binary.BigEndian.AppendUint32(plain, field)
	}
	for _, field := range []uint64{1, uint64(time.Hour.Microseconds()), math.Float64bits(1)} {
		plain = binary.BigEndian.AppendUint64(plain, field)
	}
	var packed bytes.Buffer
	if e.compressor == nil {
		e.compressor = zlib.NewWriter(&packed)
	}
	e.compressor.Reset(&packed)
	// Writing to a buffer cannot fail.
	_, _ = e.compressor.Write(append(plain, counts...))
	_ = e.compressor.Close()
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, compressedCookie), uint32(packed.Len()))
	return base64.StdEncoding.EncodeToString(append(header, packed.Bytes()...))
}

// encodeCounts writes each count as a zigzag varint, and a run of empty buckets
// as its negated length.
func encodeCounts(h latency.Histogram) []byte {
	var counts []byte
	var next int64
	for bucket, count := range h.All() {
		index := int64(bucket)
		if index > next {
			counts = binary.AppendVarint(counts, next-index)
		}
		counts = binary.AppendVarint(counts, int64(count))
		next = index + 1
	}
	return counts
}
