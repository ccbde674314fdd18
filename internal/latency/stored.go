package latency

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// The types in this file are the stored forms of measurements, in checkpoints and
// in batches. A sketch shares memory with what it was made from. Format 1 was gob,
// which goes by the names of the fields in Go, so those must not change either.

// StoredHistogram is a stored [Histogram].
type StoredHistogram struct {
	Buckets packedBuckets `json:"counts,omitempty"`
	Clamped uint64        `json:"clamped,omitempty"`
	// Counts is what format 1 had in place of Buckets, by each bucket's lowest value.
	Counts map[int64]uint64 `json:"-"`
}

// Stored returns the histogram's stored form.
func (h Histogram) Stored() StoredHistogram {
	stored := StoredHistogram{Clamped: h.Clamped}
	for bucket, count := range h.All() {
		stored.Buckets = append(stored.Buckets, storedBucket{bucket.lowest(), count})
	}
	return stored
}

// Histogram returns what was stored.
func (s StoredHistogram) Histogram() Histogram {
	h := Histogram{Clamped: s.Clamped}
	for _, bucket := range s.Buckets {
		h.Add(bucketOf(bucket.Lowest), bucket.Count)
	}
	for lowest, count := range s.Counts {
		h.Add(bucketOf(min(max(lowest, 0), highest)), count)
	}
	return h
}

// packedList is written as base64 of varints, in which each zero is followed by a
// byte that counts the further zeros. JSON's own numbers would take more room and
// time, and there are thousands in each batch and checkpoint.
type packedList []uint64

var errDamaged = errors.New("a histogram is damaged")

func (p packedList) MarshalText() ([]byte, error) {
	packed := make([]byte, 0, 2*len(p))
	for i, number := range p {
		switch last := len(packed) - 1; {
		case number != 0:
			packed = binary.AppendUvarint(packed, number)
		case i > 0 && p[i-1] == 0 && packed[last] < math.MaxUint8:
			packed[last]++
		default:
			packed = append(packed, 0, 0)
		}
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

func (p *packedList) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	for *p = make(packedList, 0, len(packed)); err == nil && len(packed) > 0; {
		number, size := binary.Uvarint(packed)
		if size <= 0 || number == 0 && size == len(packed) {
			return errDamaged
		}
		*p, packed = append(*p, number), packed[size:]
		if number == 0 {
			*p, packed = append(*p, make(packedList, packed[0])...), packed[1:]
		}
	}
	return err
}

type storedBucket struct {
	Lowest int64
	Count  uint64
}

// packedBuckets is written as a [packedList] that has, for each bucket in order,
// its distance from the one before, and its count.
type packedBuckets []storedBucket

func (p packedBuckets) MarshalText() ([]byte, error) {
	list := make(packedList, 0, 2*len(p))
	var previous int64
	for _, bucket := range p {
		list, previous = append(list, uint64(bucket.Lowest-previous), bucket.Count), bucket.Lowest
	}
	return list.MarshalText()
}

func (p *packedBuckets) UnmarshalText(text []byte) error {
	var list packedList
	if err := list.UnmarshalText(text); err != nil {
		return err
	}
	*p = make(packedBuckets, 0, len(list)/2)
	var lowest int64
	for pair := range slices.Chunk(list, 2) {
		if len(pair) < 2 || pair[0] > uint64(highest-lowest) {
			return errDamaged
		}
		lowest += int64(pair[0])
		*p = append(*p, storedBucket{lowest, pair[1]})
	}
	return nil
}

// StoredSketch is a stored [Sketch].
type StoredSketch struct {
	First  int           `json:"first,omitempty"`
	Counts packedList    `json:"counts,omitempty"`
	Max    time.Duration `json:"max_ns,omitempty"`
}

// Stored returns the sketch's stored form.
func (s Sketch) Stored() StoredSketch { return StoredSketch{s.First, s.Counts, s.Max} }

// Sketch returns what was stored.
func (s StoredSketch) Sketch() Sketch { return Sketch{s.First, s.Counts, s.Max} }

// StoredTally is a stored [Tally]. It leaves out the calls and outcomes that did
// not occur, so a new kind of either changes nothing.
type StoredTally struct {
	Calls        map[fabric.Op]storedCalls `json:"calls,omitempty"`
	StartLag     StoredHistogram           `json:"start_lag,omitzero"`
	PoolWait     StoredHistogram           `json:"pool_wait,omitzero"`
	RaceSkew     StoredHistogram           `json:"race_skew,omitzero"`
	Reclaim      StoredHistogram           `json:"reclaim,omitzero"`
	Pickup       StoredHistogram           `json:"pickup,omitzero"`
	Late         uint64                    `json:"late,omitempty"`
	Unauthorized uint64                    `json:"unauthorized,omitempty"`
	Throttled    uint64                    `json:"throttled,omitempty"`
}

type storedCalls struct {
	Response StoredHistogram           `json:"response,omitzero"`
	Service  StoredHistogram           `json:"service,omitzero"`
	Outcomes map[fabric.Outcome]uint64 `json:"outcomes,omitempty"`
}

// Stored returns the tally's stored form.
func (t *Tally) Stored() StoredTally {
	s := StoredTally{
		Calls: map[fabric.Op]storedCalls{}, StartLag: t.StartLag.Stored(), PoolWait: t.PoolWait.Stored(), RaceSkew: t.RaceSkew.Stored(),
		Reclaim: t.Reclaim.Stored(), Pickup: t.Pickup.Stored(), Late: t.Late, Unauthorized: t.Unauthorized, Throttled: t.Throttled,
	}
	for op, calls := range t.Calls {
		outcomes := map[fabric.Outcome]uint64{}
		for outcome, count := range calls.Outcomes {
			if count > 0 {
				outcomes[fabric.Outcome(outcome)] = count
			}
		}
		if len(outcomes)+len(calls.Response.pages)+len(calls.Service.pages) > 0 {
			s.Calls[fabric.Op(op)] = storedCalls{calls.Response.Stored(), calls.Service.Stored(), outcomes}
		}
	}
	return s
}

// Tally returns what was stored.
func (s StoredTally) Tally() Tally {
	t := Tally{
		StartLag: s.StartLag.Histogram(), PoolWait: s.PoolWait.Histogram(), RaceSkew: s.RaceSkew.Histogram(),
		Reclaim: s.Reclaim.Histogram(), Pickup: s.Pickup.Histogram(), Late: s.Late, Unauthorized: s.Unauthorized, Throttled: s.Throttled,
	}
	for op, calls := range s.Calls {
		t.Calls[op].Response, t.Calls[op].Service = calls.Response.Histogram(), calls.Service.Histogram()
		for outcome, count := range calls.Outcomes {
			t.Calls[op].Outcomes[outcome] = count
		}
	}
	return t
}

// Format 1 held calls and outcomes by their places in these lists.
var (
	opsV1 = [...]fabric.Op{
		fabric.OpCreate, fabric.OpAdmit, fabric.OpClaim, fabric.OpClaimNext, fabric.OpHeartbeat,
		fabric.OpComplete, fabric.OpRelease, fabric.OpInvalidate, fabric.OpGet,
	}
	outcomesV1 = [...]fabric.Outcome{fabric.Unknown, fabric.OK, fabric.Refused, fabric.Empty, fabric.Failed}
)

// TallyV1 is a tally in format 1.
type TallyV1 struct {
	Calls [len(opsV1)]struct {
		Response, Service StoredHistogram
		Outcomes          [len(outcomesV1)]uint64
	}
	StartLag, PoolWait, RaceSkew, Reclaim StoredHistogram
	Late, Unauthorized, Throttled         uint64
}

// Upgrade returns the same tally in today's format.
func (t *TallyV1) Upgrade() StoredTally {
	s := StoredTally{
		Calls: map[fabric.Op]storedCalls{}, StartLag: t.StartLag, PoolWait: t.PoolWait, RaceSkew: t.RaceSkew,
		Reclaim: t.Reclaim, Late: t.Late, Unauthorized: t.Unauthorized, Throttled: t.Throttled,
	}
	for place, calls := range t.Calls {
		outcomes := map[fabric.Outcome]uint64{}
		for place, count := range calls.Outcomes {
			outcomes[outcomesV1[place]] = count
		}
		s.Calls[opsV1[place]] = storedCalls{calls.Response, calls.Service, outcomes}
	}
	return s
}
