package protocol

import (
	"fmt"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// Envelope is one batch on its way to the judge.
type Envelope struct {
	Source history.Source
	// Sequence counts a source's batches from 0, so that the judge can tell
	// repeats and holes.
	Sequence uint64
	// Last says that the source has closed and every call is reported.
	Last bool
	// CPU is the sending process's share of its cores since the batch before.
	CPU float64
	record.Batch
}

// Pack encodes an envelope as messages that the server will take. Their sequences
// count on from the envelope's, and only the last carries its watermark.
func Pack(channel bus.Channel, envelope Envelope) ([][]byte, error) {
	data, err := encode(envelope)
	if err != nil || len(data) <= channel.PartBytes() {
		return [][]byte{data}, err
	}
	first := Envelope{Source: envelope.Source, Sequence: envelope.Sequence, CPU: envelope.CPU}
	var divisible bool
	if first.Batch, envelope.Batch, divisible = halve(envelope.Batch); !divisible {
		envelope.LastError = phrase.Clip(envelope.LastError)
		if data, err = encode(envelope); err == nil && len(data) > channel.MessageBytes() {
			err = fmt.Errorf("a batch of history that cannot be split takes %d bytes, and there is room for %d: %w", len(data), channel.MessageBytes(), bus.ErrTooLarge)
		}
		return [][]byte{data}, err
	}
	earlier, err := Pack(channel, first)
	if err != nil {
		return nil, err
	}
	envelope.Sequence += uint64(len(earlier))
	later, err := Pack(channel, envelope)
	return append(earlier, later...), err
}

// halve moves some of a batch's records or measurements to a batch before it.
func halve(batch record.Batch) (first, rest record.Batch, divisible bool) {
	rest = batch
	switch records, tallies := batch.Records, batch.Tallies; {
	case len(records) > 1:
		first.Records, rest.Records = records[:len(records)/2], records[len(records)/2:]
	case len(tallies) > 1:
		first.Tallies, rest.Tallies = tallies[:len(tallies)/2], tallies[len(tallies)/2:]
	case len(tallies) == 1:
		moved, kept := new(latency.Tally), *tallies[0].Tally
		if !moveHalf(histogramsOf(&kept), histogramsOf(moved)) {
			return first, rest, false
		}
		first.Tallies = []record.SecondTally{{Second: tallies[0].Second, Tally: moved}}
		rest.Tallies = []record.SecondTally{{Second: tallies[0].Second, Tally: &kept}}
	default:
		return first, rest, false
	}
	return first, rest, true
}

func histogramsOf(tally *latency.Tally) []*latency.Histogram {
	all := []*latency.Histogram{&tally.StartLag, &tally.PoolWait, &tally.RaceSkew, &tally.Reclaim, &tally.Pickup}
	for op := range tally.Calls {
		all = append(all, &tally.Calls[op].Response, &tally.Calls[op].Service)
	}
	return all
}

// moveHalf moves half of each histogram's buckets, and reports whether there were any to move.
func moveHalf(from, to []*latency.Histogram) (moved bool) {
	for i, histogram := range from {
		whole, second := *histogram, false
		*histogram = latency.Histogram{Clamped: whole.Clamped}
		for bucket, count := range whole.All() {
			if second {
				to[i].Add(bucket, count)
			} else {
				histogram.Add(bucket, count)
			}
			moved, second = moved || second, !second
		}
	}
	return moved
}
