package check

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// A checkpoint is this line, a gob of [checkpoint] and a CRC-32 of both. A gob
// goes by field names, so renaming a stored field calls for a new version.
const (
	checkpointName    = "leasesoak checker "
	checkpointVersion = checkpointName + "2\n"
	firstVersion      = checkpointName + "1\n"
)

type checkpoint struct {
	Memory memory
	Agenda []scheduled
}

type scheduled struct {
	At   time.Duration
	Call *call
}

// MarshalBinary returns a checkpoint, in size proportional to the live tasks.
func (c *Checker) MarshalBinary() ([]byte, error) {
	saved := checkpoint{Memory: c.memory}
	for _, e := range c.agenda {
		saved.Agenda = append(saved.Agenda, scheduled{e.at, e.item})
	}
	for _, t := range c.Tasks.Live {
		if t.Ripens = forever; t.place > 0 {
			t.Ripens = c.ripening[t.place-1].at
		}
	}
	out := bytes.NewBufferString(checkpointVersion)
	if err := gob.NewEncoder(out).Encode(&saved); err != nil {
		return nil, fmt.Errorf("writing the checker's checkpoint: %w", err)
	}
	return binary.BigEndian.AppendUint32(out.Bytes(), crc32.ChecksumIEEE(out.Bytes())), nil
}

// Restore returns a checker that goes on exactly as the one that made the
// checkpoint would have. OnReclaim must be called again.
func Restore(data []byte) (*Checker, error) {
	end := len(data) - crc32.Size
	switch {
	case end < len(checkpointVersion) || !bytes.HasPrefix(data, []byte(checkpointName)):
		return nil, errors.New("not a checkpoint of the checker")
	case !bytes.HasPrefix(data, []byte(checkpointVersion)) && !bytes.HasPrefix(data, []byte(firstVersion)):
		return nil, errors.New("the checker's checkpoint is from another version of leasesoak")
	case crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return nil, errors.New("the checker's checkpoint is damaged")
	}
	var saved checkpoint
	if err := gob.NewDecoder(bytes.NewReader(data[len(checkpointVersion):end])).Decode(&saved); err != nil {
		return nil, fmt.Errorf("reading the checker's checkpoint: %w", err)
	}
	c := withMemory(saved.Memory)
	if blind := &c.Ambient.Blind; bytes.HasPrefix(data, []byte(firstVersion)) {
		// Version 1 did not count its lost claims, so they may hold any number of tasks.
		blind.Lapses.Uncounted = never
		if blind.Until != never {
			blind.Lapses.Uncounted = plus(plus(max(blind.Until, c.Ambient.Fault), cmp.Or(min(blind.Shortest, 1)*c.LongestLease, forever)), c.grace)
		}
	}
	for _, s := range saved.Agenda {
		k := s.Call
		if k.Outcome != fabric.Empty {
			if k.task = c.Tasks.Live[k.Task]; k.task == nil {
				return nil, errors.New("the checker's checkpoint has a call without its task")
			}
			if k.task.pending++; k.Slot != noSlot {
				k.task.seat(k, k.Slot)
			}
		}
		c.agenda.push(s.At, k.Number, k)
	}
	for _, t := range c.Tasks.Live {
		if t.Ripens != forever {
			c.ripening.push(t.Ripens, uint64(t.ID), t)
		}
	}
	return c, nil
}
