package store

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// Export writes a run folder's history, or a file's put in order, as JSON Lines.
func Export(path string, w io.Writer) error {
	if IsFolder(path) {
		return exportFolder(path, w)
	}
	lines, err := ReadFile(path)
	if err != nil {
		return err
	}
	defer lines.Close()
	out, err := history.NewLineWriter(w, lines.Header)
	if err != nil {
		return err
	}
	if err := lines.Replay(out.Add); err != nil {
		return err
	}
	return out.Flush()
}

// ExportFile exports to the named file, which a failure leaves as it was.
func ExportFile(path, name string) error {
	export := func(w io.Writer) error { return Export(path, w) }
	source, _ := os.Stat(path)
	if target, err := os.Stat(name); err == nil && os.SameFile(source, target) {
		return BadInput{fmt.Errorf("the export would overwrite %s itself", path)}
	}
	if target, err := os.Lstat(name); err != nil || target.Mode().IsRegular() {
		return atomicfile.Stream(name, export)
	}
	// A pipe, a device or a link is written through, not replaced.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(export(file), file.Close())
}

// exportFolder writes a gap at either end where calls are missing, since those
// may explain the calls beside them.
func exportFolder(runDir string, w io.Writer) error {
	s, err := Open(runDir)
	if err != nil {
		return err
	}
	header, capped := s.opening.Header, s.segment > 1
	header.Complete = header.Complete && !capped
	out, err := history.NewLineWriter(w, header)
	if err == nil && capped {
		err = addGap(out, s.progress, header.Guarantees.Lifetime())
	}
	if err == nil {
		err = s.Replay(out.Add)
	}
	if err == nil && !s.finished {
		err = addGap(out, s.progress, header.Guarantees.Lifetime())
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

func addGap(out *history.LineWriter, at progress, lifetime time.Duration) error {
	if at.Watermark > math.MaxInt64-lifetime {
		// The last watermark of all: no call comes after it.
		return nil
	}
	gap := history.Record{Event: history.Gap, Start: at.Watermark, End: max(at.LatestEnd, at.Watermark+lifetime)}
	return out.Add([]history.Record{gap}, at.Watermark)
}

// IsFolder tells a run folder from a file of JSON Lines.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// ReadFile reads a file of JSON Lines. A fault in it is a [BadInput].
func ReadFile(path string) (*history.Lines, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, BadInput{err}
	}
	defer file.Close()
	lines, err := history.ReadLines(file)
	if _, bad := errors.AsType[*history.LineError](err); bad {
		return nil, BadInput{fmt.Errorf("%s: %w", path, err)}
	}
	return lines, err
}
