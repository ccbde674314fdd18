package protocol

import (
	"errors"
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/sys/versioned"
)

// wireEnvelope is the line of JSON that opens a message in the history stream.
// The records follow it in history's compact form.
type wireEnvelope struct {
	Format     int               `json:"format"`
	Source     wireSource        `json:"source"`
	Sequence   uint64            `json:"sequence"`
	Last       bool              `json:"last,omitempty"`
	CPU        float64           `json:"cpu"`
	Watermark  time.Duration     `json:"watermark_ns"`
	Seconds    []wireSecond      `json:"seconds,omitempty"`
	Errors     map[string]uint64 `json:"errors,omitempty"`
	WireFaults map[string]uint64 `json:"wire_faults,omitempty"`
	LastError  string            `json:"last_error,omitempty"`
	ClockError time.Duration     `json:"clock_error_ns,omitempty"`
	Unresolved time.Duration     `json:"unresolved_ns,omitempty"`
}

type wireSecond struct {
	Second int                 `json:"second"`
	Tally  latency.StoredTally `json:"tally"`
}

// usualRecordBytes is a little more than most records take in a message.
const usualRecordBytes = 24

func encode(e Envelope) ([]byte, error) {
	wire := wireEnvelope{
		Format: bus.Format, Source: wireSource(e.Source), Sequence: e.Sequence, Last: e.Last, CPU: e.CPU, Watermark: e.Watermark,
		Errors: e.Errors, WireFaults: e.WireFaults, LastError: e.LastError, ClockError: e.ClockError, Unresolved: e.Unresolved,
	}
	for _, second := range e.Tallies {
		wire.Seconds = append(wire.Seconds, wireSecond{second.Second, second.Tally.Stored()})
	}
	return versioned.Encode(wire, history.AppendRecords(make([]byte, 0, usualRecordBytes*len(e.Records)), e.Records))
}

// ErrUnreadable says that a stored batch is damaged or of another format.
var ErrUnreadable = errors.New("unreadable batch")

// Unpack reads one message from [Pack]. The envelope's records reuse the given slice.
func Unpack(message []byte, reuse []history.Record) (Envelope, error) {
	var wire wireEnvelope
	var packed []byte
	var err error
	if versioned.IsGob(message) {
		wire, packed, err = decodeV1(message)
	} else {
		packed, err = versioned.Decode(message, bus.Format, &wire)
	}
	batch := record.Batch{
		Watermark: wire.Watermark, Errors: wire.Errors, WireFaults: wire.WireFaults, LastError: wire.LastError,
		ClockError: wire.ClockError, Unresolved: wire.Unresolved,
	}
	if err == nil {
		batch.Records, err = history.DecodeRecords(packed, reuse[:0])
	}
	if err != nil {
		return Envelope{}, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	for _, second := range wire.Seconds {
		batch.Tallies = append(batch.Tallies, record.SecondTally{Second: second.Second, Tally: new(second.Tally.Tally())})
	}
	return Envelope{Source: history.Source(wire.Source), Sequence: wire.Sequence, Last: wire.Last, CPU: wire.CPU, Batch: batch}, nil
}

// decodeV1 reads a message of format 1, which an interrupted run may have left in its stream.
func decodeV1(message []byte) (_ wireEnvelope, records []byte, _ error) {
	var old struct {
		Records  []byte
		Envelope struct {
			Source   struct{ Cohort, Incarnation int }
			Sequence uint64
			Last     bool
			CPU      float64
			Batch    struct {
				Watermark, ClockError, Unresolved time.Duration
				Errors, WireFaults                map[string]uint64
				LastError                         string
				Tallies                           []struct {
					Second int
					Tally  latency.TallyV1
				}
			}
		}
	}
	err := versioned.DecodeGob(message, &old)
	e, batch := old.Envelope, old.Envelope.Batch
	wire := wireEnvelope{
		Source: wireSource(e.Source), Sequence: e.Sequence, Last: e.Last, CPU: e.CPU, Watermark: batch.Watermark,
		Errors: batch.Errors, WireFaults: batch.WireFaults, LastError: batch.LastError, ClockError: batch.ClockError, Unresolved: batch.Unresolved,
	}
	for _, second := range batch.Tallies {
		wire.Seconds = append(wire.Seconds, wireSecond{second.Second, second.Tally.Upgrade()})
	}
	return wire, old.Records, err
}
