package stored

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"
)

// A checkpoint is a line with its name and version, a gob stream, and a CRC-32 of both.
// The stream has a [Checkpoint] and then, from version 3 on, each of its tasks, since gob
// would grow a buffer many times over for them all.
const (
	name    = "leasesoak checker "
	version = "3"

	usualTaskBytes = 600
)

// Encode returns the checkpoint in the current version.
func (c *Checkpoint) Encode() ([]byte, error) {
	out := bytes.NewBufferString(name + version + "\n")
	out.Grow(usualTaskBytes * len(c.Tasks))
	stream := gob.NewEncoder(out)
	err := stream.Encode(Checkpoint{Memory: c.Memory, Agenda: c.Agenda})
	for i := 0; i < len(c.Tasks) && err == nil; i++ {
		err = stream.Encode(c.Tasks[i])
	}
	if err != nil {
		return nil, fmt.Errorf("writing the checker's checkpoint: %w", err)
	}
	return binary.BigEndian.AppendUint32(out.Bytes(), crc32.ChecksumIEEE(out.Bytes())), nil
}

// Decode reads a checkpoint of any version, and returns it in the current one.
func Decode(data []byte) (*Checkpoint, error) {
	end := max(len(data)-crc32.Size, 0)
	rest, named := bytes.CutPrefix(data[:end], []byte(name))
	found, body, _ := bytes.Cut(rest, []byte("\n"))
	switch {
	case !named:
		return nil, errors.New("not a checkpoint of the checker")
	case !slices.Contains([]string{"1", "2", version}, string(found)):
		return nil, errors.New("the checker's checkpoint is from another version of leasesoak")
	case crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return nil, errors.New("the checker's checkpoint is damaged")
	}
	c, unread := new(Checkpoint), bytes.NewReader(body)
	stream := gob.NewDecoder(unread)
	err := stream.Decode(c)
	for err == nil && unread.Len() > 0 {
		c.Tasks = append(c.Tasks, new(Task))
		err = stream.Decode(c.Tasks[len(c.Tasks)-1])
	}
	for id, t := range c.Memory.Tasks.Live {
		t.ID, c.Tasks = id, append(c.Tasks, t)
	}
	if err == nil && string(found) == "1" {
		err = c.Memory.migrateFromVersion1()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the checker's checkpoint: %w", err)
	}
	return c, nil
}

// kindsOfVersion1 names the positions of version 1's arrays.
var kindsOfVersion1 = [...]string{
	"exclusive", "honoured", "expires", "fenced", "reclaimable", "final", "conserved", "monotonic", "truthful",
	"stale_accepted", "late_accepted", "work_done_twice",
}

func (m *Memory) migrateFromVersion1() (err error) {
	m.HeaderJSON, err = json.Marshal(m.Header.Header())
	f := &m.Findings
	for i, name := range kindsOfVersion1 {
		tally := Tally{Name: name, Found: f.Count[i], Witnesses: f.Witnesses[i]}
		if i < len(f.Checked) {
			tally.Checked, tally.Undecided = f.Checked[i], f.Undecided[i]
		}
		for j := 0; j < len(tally.Witnesses) && err == nil; j++ {
			w := &tally.Witnesses[j].Witness
			w.HeaderJSON, err = json.Marshal(w.Header.Header())
		}
		f.Tallies = append(f.Tallies, tally)
	}
	// Version 1 did not count its lost claims, so those may hold any number of tasks
	// until the last of them must have lapsed.
	lost, promised := &m.Ambient.Blind, m.Header.Guarantees
	switch {
	case lost.Until == math.MinInt64:
		lost.Uncounted = math.MinInt64
	case lost.Shortest <= 0 || max(lost.Until, m.Ambient.Fault, promised.ExpirySlack) > math.MaxInt64/4:
		lost.Uncounted = time.Duration(math.MaxInt64)
	default:
		lost.Uncounted = max(lost.Until, m.Ambient.Fault) + m.LongestLease + promised.ExpirySlack + promised.Tolerance
	}
	return err
}
