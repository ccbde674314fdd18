// Package journal is an append-only file of records that survives the death of
// its process at any instruction. It does not know what the records mean.
//
// The first line names the kind and version. Every other line is a CRC-32 in
// hex, a space and a JSON record. Appends are not synced, so they outlive the
// process but not the machine.
package journal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/goccy/go-json"
)

const (
	version = 1
	// minGrowth keeps a small journal from being rewritten often.
	minGrowth = 8 << 20
)

// Journal stores records of one type. It is not safe for concurrent use. A nil
// Journal stores nothing.
type Journal[Record any] struct {
	path, header  string
	file          *os.File
	size, compact int64 // bytes now, and after the last rewrite
	line          []byte
	failure       error
}

// Open replays dir's journal of a kind, making it if need be, and cuts off a
// torn last record. With no dir it returns a nil Journal.
func Open[Record any](dir, kind string, replay func(Record) error) (*Journal[Record], error) {
	if dir == "" {
		return nil, nil
	}
	j := &Journal[Record]{path: filepath.Join(dir, kind+".log"), header: fmt.Sprintf("leasesoak-%s %d\n", kind, version)}
	file, err := os.OpenFile(j.path, os.O_RDWR|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return j, j.Rewrite(slices.Values([]Record{}))
	}
	if err != nil {
		return nil, err
	}
	j.file = file
	if err = j.read(replay); err == nil {
		err = file.Truncate(j.size)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", j.path, err)
	}
	return j, nil
}

func (j *Journal[Record]) read(replay func(Record) error) error {
	reader := bufio.NewReaderSize(j.file, 1<<16)
	if header, _ := reader.ReadSlice('\n'); string(header) != j.header {
		return fmt.Errorf("line 1 is %.40q, and this version reads only %q", header, j.header)
	}
	j.size = int64(len(j.header))
	for number := 2; ; number++ {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			// A line without its end was never acknowledged.
			return nil
		}
		if err == nil {
			err = decode(line, replay)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		j.size += int64(len(line))
	}
}

func decode[Record any](line []byte, replay func(Record) error) error {
	sum, body, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
	if !bytes.Equal(sum, appendChecksum(nil, body)) {
		return errors.New("the record does not match its checksum")
	}
	var record Record
	if err := json.Unmarshal(body, &record); err != nil {
		return err
	}
	return replay(record)
}

func appendChecksum(into, body []byte) []byte {
	return fmt.Appendf(into, "%08x", crc32.ChecksumIEEE(body))
}

func (j *Journal[Record]) write(to io.Writer, record Record) error {
	body, err := json.Marshal(record)
	if err != nil {
		return err
	}
	j.line = append(appendChecksum(j.line[:0], body), ' ')
	j.line = append(append(j.line, body...), '\n')
	j.size += int64(len(j.line))
	_, err = to.Write(j.line)
	return err
}

// Append hands a record to the operating system. After one failure every
// append fails, since the file may end in half a record.
func (j *Journal[Record]) Append(record Record) error {
	if j == nil {
		return nil
	}
	if j.failure == nil {
		j.failure = j.write(j.file, record)
	}
	return j.failure
}

// NeedsRewrite reports whether enough was appended to pay for a rewrite.
func (j *Journal[Record]) NeedsRewrite() bool {
	return j != nil && j.size > 2*j.compact+minGrowth
}

// Rewrite replaces the whole journal, atomically.
func (j *Journal[Record]) Rewrite(records iter.Seq[Record]) error {
	if j == nil {
		return nil
	}
	if j.failure == nil {
		j.failure = j.replace(records)
	}
	return j.failure
}

func (j *Journal[Record]) replace(records iter.Seq[Record]) error {
	file, err := os.OpenFile(j.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if j.file != nil {
		j.file.Close()
	}
	j.file, j.size = file, int64(len(j.header))
	writer := bufio.NewWriterSize(file, 1<<16)
	if _, err := writer.WriteString(j.header); err != nil {
		return err
	}
	for record := range records {
		if err := j.write(writer, record); err != nil {
			return err
		}
	}
	if err := writer.Flush(); err != nil {
		return err
	}
	j.compact = j.size
	return os.Rename(file.Name(), j.path)
}

// Close closes the file.
func (j *Journal[Record]) Close() error {
	if j == nil {
		return nil
	}
	j.failure = fs.ErrClosed
	return j.file.Close()
}
