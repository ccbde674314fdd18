package timeline

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// Log writes an HdrHistogram interval log, in microseconds. Its tags are each
// kind of call, the same with ".service", "reclaim", "pickup" and "start_lag". Intervals last
// a second at first, and merge in pairs whenever the file is full. It is not safe for concurrent use.
type Log struct {
	path      string
	file      *os.File
	mostBytes int64
	interval  time.Duration
	codec     codec
	at        Place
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
` + logColumns

const logColumns = `"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"` + "\n"

// OpenLog starts a log of about mostBytes at most, for load that began at started. With a
// place from [Log.Place] it carries on from there instead, and is given the later seconds again.
func OpenLog(path string, started time.Time, mostBytes int64, at Place) (_ *Log, err error) {
	l := &Log{path: path, mostBytes: mostBytes, interval: time.Second, at: at}
	if at.Offset == 0 {
		err = l.replace(fmt.Appendf(nil, logHeader, float64(started.UnixMilli())/1000, started.UTC().Format(time.RFC3339)))
	} else {
		err = l.rewind()
	}
	return l, err
}

// read returns the file's header and its lines.
func (l *Log) read() (header, lines []byte, err error) {
	data, err := os.ReadFile(l.path)
	before, lines, found := bytes.Cut(data, []byte(logColumns))
	if err == nil && !found {
		err = fmt.Errorf("%s has lost its header", l.path)
	}
	return slices.Concat(before, []byte(logColumns)), lines, err
}

// rewind drops the intervals that began at the place or later, the last of which may be torn.
// It goes by their times, since intervals may have merged after the place was taken.
func (l *Log) rewind() error {
	kept, lines, err := l.read()
	if err != nil {
		return err
	}
	size := int64(len(kept) + len(lines))
	var reached, written time.Duration
	for text := range bytes.Lines(lines) {
		line, err := parseLine(text)
		if written = max(written, line.to); err == nil && line.from < l.at.From {
			kept, reached, l.interval = append(kept, text...), line.to, max(l.interval, line.to-line.from)
		}
	}
	// Merging makes a log shorter, but leaves it all its seconds.
	if merged := l.at.From > 0 && written >= l.at.From; size < l.at.Offset && !merged {
		return fmt.Errorf("%s has %d bytes, but the run had written %d", l.path, size, l.at.Offset)
	}
	if reached > l.at.From {
		// What was pending has been written, and has merged with what came before it.
		l.at = Place{From: reached, To: reached}
	}
	// With no line yet, what is pending shows how long an interval is at least.
	l.interval = max(l.interval, l.at.To-l.at.From+time.Second)
	return l.replace(kept)
}

// replace puts a whole new file in the log's place.
func (l *Log) replace(data []byte) error {
	if err := atomicfile.Write(l.path, data); err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if l.file != nil {
		err = l.file.Close()
	}
	l.file, l.at.Offset = file, int64(len(data))
	return err
}

// Observe takes the next second, and writes an interval once it is full.
func (l *Log) Observe(second *latency.Second) error {
	if second.At < l.at.To {
		return nil
	}
	l.at.Pending.Merge(&second.Tally)
	if l.at.To = second.At + time.Second; l.at.To%l.interval != 0 {
		return nil
	}
	if err := l.flush(); err != nil || l.at.Offset <= l.mostBytes {
		return err
	}
	return l.coarsen()
}

// flush writes the interval under way.
func (l *Log) flush() error {
	tagged := map[string]latency.Histogram{"reclaim": l.at.Pending.Reclaim, "pickup": l.at.Pending.Pickup, "start_lag": l.at.Pending.StartLag}
	for op, calls := range l.at.Pending.Calls {
		tagged[fabric.Op(op).String()], tagged[fabric.Op(op).String()+".service"] = calls.Response, calls.Service
	}
	lines := l.appendInterval(nil, tagged, l.at.From, l.at.To)
	if _, err := l.file.Write(lines); err != nil {
		return err
	}
	l.at = Place{Offset: l.at.Offset + int64(len(lines)), From: l.at.To, To: l.at.To}
	// A checkpoint must not hold a place that a power cut could take back.
	return l.file.Sync()
}

func (l *Log) appendInterval(lines []byte, tagged map[string]latency.Histogram, from, to time.Duration) []byte {
	for _, tag := range slices.Sorted(maps.Keys(tagged)) {
		if h := tagged[tag]; h.Count() > 0 {
			lines = l.codec.appendLine(lines, tag, from, to, h)
		}
	}
	return lines
}

// coarsen doubles the interval, and merges what has been written to match.
func (l *Log) coarsen() error {
	merged, lines, err := l.read()
	if err != nil {
		return err
	}
	l.interval *= 2
	var from time.Duration
	tagged := map[string]latency.Histogram{}
	for text := range bytes.Lines(lines) {
		line, err := parseLine(text)
		if err == nil && line.from >= from+l.interval {
			merged, from = l.appendInterval(merged, tagged, from, from+l.interval), line.from.Truncate(l.interval)
			clear(tagged)
		}
		h := tagged[line.tag]
		if err == nil {
			err = l.codec.addTo(&h, line.histogram)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", l.path, err)
		}
		tagged[line.tag] = h
	}
	return l.replace(l.appendInterval(merged, tagged, from, min(from+l.interval, l.at.To)))
}

// Place returns where the log stands. It is valid until the next Observe.
func (l *Log) Place() Place { return l.at }

// Close flushes and closes the log.
func (l *Log) Close() error { return errors.Join(l.flush(), l.file.Close()) }
