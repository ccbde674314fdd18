package timeline

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/klauspost/compress/zlib"

	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
)

// HdrHistogram's V2 encoding, for values from 1 µs to an hour at three figures.
const (
	plainCookie        = 0x1c849313
	compressedCookie   = 0x1c849314
	significantFigures = 3
	// These are the lengths of the headers outside the compressed part, and inside it.
	outerHeader, innerHeader = 8, 40
)

var errDamaged = errors.New("a line is damaged")

// line is one histogram of an interval log, still encoded.
type line struct {
	tag       string
	from, to  time.Duration
	histogram []byte
}

func parseLine(text []byte) (line, error) {
	text, whole := bytes.CutSuffix(text, []byte("\n"))
	text, tagged := bytes.CutPrefix(text, []byte("Tag="))
	fields := bytes.Split(text, []byte(","))
	if !whole || !tagged || len(fields) != 5 {
		return line{}, errDamaged
	}
	from, fromErr := time.ParseDuration(string(fields[1]) + "s")
	length, lengthErr := time.ParseDuration(string(fields[2]) + "s")
	return line{string(fields[0]), from, from + length, fields[4]}, errors.Join(fromErr, lengthErr)
}

// codec works from the buckets in use and keeps its compressors. The library would
// build a dense histogram and a new compressor, a megabyte in all, for each line.
type codec struct {
	compressor   *zlib.Writer
	decompressor io.Reader
}

func (c *codec) appendLine(lines []byte, tag string, from, to time.Duration, h latency.Histogram) []byte {
	lines = fmt.Appendf(lines, "Tag=%s,%.3f,%.3f,%.3f,", tag, from.Seconds(), (to - from).Seconds(), result.Millis(h.Percentile(100)))
	counts := encodeCounts(h)
	var plain []byte
	for _, field := range []uint32{plainCookie, uint32(len(counts)), 0, significantFigures} {
		plain = binary.BigEndian.AppendUint32(plain, field)
	}
	for _, field := range []uint64{1, uint64(time.Hour.Microseconds()), math.Float64bits(1)} {
		plain = binary.BigEndian.AppendUint64(plain, field)
	}
	var packed bytes.Buffer
	if c.compressor == nil {
		c.compressor = zlib.NewWriter(&packed)
	}
	c.compressor.Reset(&packed)
	// Writing to a buffer cannot fail.
	_, _ = c.compressor.Write(append(plain, counts...))
	_ = c.compressor.Close()
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, compressedCookie), uint32(packed.Len()))
	return append(base64.StdEncoding.AppendEncode(lines, append(header, packed.Bytes()...)), '\n')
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

// addTo adds the values of a line's histogram to h.
func (c *codec) addTo(h *latency.Histogram, encoded []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil || len(packed) < outerHeader {
		return errDamaged
	}
	if source := bytes.NewReader(packed[outerHeader:]); c.decompressor == nil {
		c.decompressor, err = zlib.NewReader(source)
	} else {
		err = c.decompressor.(zlib.Resetter).Reset(source, nil)
	}
	if err != nil {
		return errDamaged
	}
	plain, err := io.ReadAll(c.decompressor)
	if err != nil || len(plain) < innerHeader {
		return errDamaged
	}
	var next latency.Bucket
	for counts := plain[innerHeader:]; len(counts) > 0; {
		number, size := binary.Varint(counts)
		if size <= 0 {
			return errDamaged
		}
		if number > 0 {
			h.Add(next, uint64(number))
		}
		next, counts = next+latency.Bucket(max(-number, 1)), counts[size:]
	}
	return nil
}
