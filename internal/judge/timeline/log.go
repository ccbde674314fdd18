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
// kind of call, the same with ".service", "reclaim", "pickup" and "start_lag". It is not
// safe for concurrent use.
type Log struct {
	file     *os.File
	interval time.Duration
	encoder  encoder
	at       Place
}

// Place is how far a log has come. The zero value is its beginning.
type Place struct {
	// Offset is the length of what has been written.
	Offset int64
	// Pending is what was seen between From and To, and is not yet written.
	Pending  latency.Tally
	From, To time.Duration
}

// The library's writer rounds these times down to whole seconds.
const logHeader = `#[Histogram log format version 1.3]
#[StartTime: %.3[1]f (seconds since epoch), %[2]s]
#[BaseTime: %.3[1]f (seconds since epoch)]
#[Values are in microseconds, and Interval_Max in milliseconds]
"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"
`

// OpenLog starts a log for load that began at started. With a place from
// [Log.Place] it carries on from there instead, dropping what came after.
func OpenLog(path string, started time.Time, interval time.Duration, at Place) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	l := &Log{file: file, at: at, interval: interval}
	if err = l.rewind(); err == nil && at.Offset == 0 {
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
	if size < l.at.Offset {
		return fmt.Errorf("%s has %d bytes, but the run had written %d", l.file.Name(), size, l.at.Offset)
	}
	return l.file.Truncate(l.at.Offset)
}

func (l *Log) write(lines []byte) error {
	if _, err := l.file.WriteAt(lines, l.at.Offset); err != nil {
		return err
	}
	// A checkpoint must not hold an offset that a power cut could take back.
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.at.Offset += int64(len(lines))
	return nil
}

// Observe takes the next second, and writes an interval once it is full.
func (l *Log) Observe(second *latency.Second) error {
	if l.at.From == l.at.To {
		l.at.From = second.At
	}
	l.at.Pending.Merge(&second.Tally)
	if l.at.To = second.At + time.Second; l.at.To-l.at.From < l.interval {
		return nil
	}
	return l.flush()
}

// flush writes the interval under way.
func (l *Log) flush() error {
	var lines bytes.Buffer
	add := func(tag string, h latency.Histogram) {
		if h.Count() > 0 {
			fmt.Fprintf(&lines, "Tag=%s,%.3f,%.3f,%.3f,%s\n",
				tag, l.at.From.Seconds(), (l.at.To - l.at.From).Seconds(), result.Millis(h.Percentile(100)), l.encoder.encode(h))
		}
	}
	for op, calls := range l.at.Pending.Calls {
		add(fabric.Op(op).String(), calls.Response)
		add(fabric.Op(op).String()+".service", calls.Service)
	}
	add("reclaim", l.at.Pending.Reclaim)
	add("pickup", l.at.Pending.Pickup)
	add("start_lag", l.at.Pending.StartLag)
	if err := l.write(lines.Bytes()); err != nil {
		return err
	}
	l.at.Pending, l.at.From = latency.Tally{}, l.at.To
	return nil
}

// Place returns where the log stands. It is valid until the next Observe.
func (l *Log) Place() Place { return l.at }

// Close flushes and closes the log.
func (l *Log) Close() error { return errors.Join(l.flush(), l.file.Close()) }
