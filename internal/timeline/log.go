package timeline

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
)

// Log writes an HdrHistogram interval log, in microseconds. Its tags are each
// kind of call, the same with ".service", "reclaim" and "start_lag". It is not
// safe for concurrent use.
type Log struct {
	file     *os.File
	offset   int64
	interval time.Duration
	encoder  encoder
	// pending is what was seen from from to to, and is not yet written.
	pending  latency.Tally
	from, to time.Duration
}

// The library's writer rounds these times down to whole seconds.
const logHeader = `#[Histogram log format version 1.3]
#[StartTime: %.3[1]f (seconds since epoch), %[2]s]
#[BaseTime: %.3[1]f (seconds since epoch)]
#[Values are in microseconds, and Interval_Max in milliseconds]
"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"
`

// OpenLog starts a log for load that began at started. With an offset from
// [Log.Offset] it carries on from there instead, dropping what came after.
func OpenLog(path string, started time.Time, interval time.Duration, offset int64) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	l := &Log{file: file, offset: offset, interval: interval}
	if err = l.rewind(); err == nil && offset == 0 {
		err = l.write(fmt.Appendf(nil, logHeader, float64(started.UnixMilli())/1000, started.UTC().Format(time.RFC3339)))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

func (l *Log) rewind() error {
	size, err := l.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if size < l.offset {
		return fmt.Errorf("%s has %d bytes, but the run had written %d", l.file.Name(), size, l.offset)
	}
	return l.file.Truncate(l.offset)
}

func (l *Log) write(lines []byte) error {
	if _, err := l.file.WriteAt(lines, l.offset); err != nil {
		return err
	}
	// A checkpoint must not hold an offset that a power cut could take back.
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.offset += int64(len(lines))
	return nil
}

// Observe takes the next second, and writes an interval once it is full.
func (l *Log) Observe(second *latency.Second) error {
	if l.from == l.to {
		l.from = second.At
	}
	l.pending.Merge(&second.Tally)
	if l.to = second.At + time.Second; l.to-l.from < l.interval {
		return nil
	}
	return l.Flush()
}

// Flush writes the interval under way.
func (l *Log) Flush() error {
	var lines bytes.Buffer
	add := func(tag string, h latency.Histogram) {
		if len(h.Counts) > 0 {
			fmt.Fprintf(&lines, "Tag=%s,%.3f,%.3f,%.3f,%s\n",
				tag, l.from.Seconds(), (l.to - l.from).Seconds(), result.Millis(h.Percentile(100)), l.encoder.encode(h))
		}
	}
	for op, calls := range l.pending.Calls {
		add(fabric.Op(op).String(), calls.Response)
		add(fabric.Op(op).String()+".service", calls.Service)
	}
	add("reclaim", l.pending.Reclaim)
	add("start_lag", l.pending.StartLag)
	if err := l.write(lines.Bytes()); err != nil {
		return err
	}
	l.pending, l.from = latency.Tally{}, l.to
	return nil
}

// Offset is the length of what has been written. It covers every second seen
// only straight after [Log.Flush].
func (l *Log) Offset() int64 { return l.offset }

// Close flushes and closes the log.
func (l *Log) Close() error { return errors.Join(l.Flush(), l.file.Close()) }
