package evidence

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

var testHeader = history.Header{
	Guarantees: fabric.Guarantees{RequestLifetime: time.Second},
	Origin:     time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Complete: true,
}

// traffic is 200 agents in four cohorts, making five calls a task on a fabric
// that names tasks by UUID and gives tokens and deadlines to the microsecond.
type traffic struct {
	rate, calls int
	// backlog is how long a task waits to be claimed.
	backlog time.Duration
	// flawEvery makes every nth task go to a second claimer as well.
	flawEvery int
	// padding adds to each task a failed call of that many random bytes, which
	// fills segments faster than it fills the checker.
	padding int
}

// bulky is a minute and about 4 MB, which is several segments under smallCap.
func bulky(flawEvery int) traffic {
	return traffic{rate: 15, calls: 1000, flawEvery: flawEvery, padding: 20_000}
}

const smallCap = 1_000_000

func (c traffic) records() []history.Record {
	const agents, cohorts, lease = 200, 4, 5 * time.Second
	random := rand.New(rand.NewPCG(1, 2))
	around := func(mean time.Duration) time.Duration {
		return time.Duration(random.ExpFloat64() * float64(mean)).Truncate(time.Microsecond)
	}
	agent := func(n int) history.AgentID { return history.Source{Cohort: 1 + n%cohorts}.Agent(n%agents/cohorts, 0) }
	spacing := 5 * time.Second / time.Duration(c.rate)
	var records []history.Record
	var created time.Duration
	for n := 1; n <= c.calls/5; n++ {
		created += around(spacing)
		uuid := fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48))
		task, holder, at := history.Source{Cohort: 1 + n%cohorts}.Task(uint64(n/cohorts+1)), random.IntN(agents), created
		if c.padding > 0 {
			noise := make([]byte, c.padding)
			_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(noise)
			records = append(records, history.Record{Start: at, End: at, Agent: agent(n), Op: fabric.OpClaimNext, Outcome: fabric.Failed, Replica: string(noise)})
		}
		for _, op := range []fabric.Op{fabric.OpCreate, fabric.OpClaimNext, fabric.OpHeartbeat, fabric.OpHeartbeat, fabric.OpComplete} {
			r := history.Record{Start: at, End: at + 200*time.Microsecond + around(time.Millisecond), Agent: agent(holder), Task: task, Op: op, Outcome: fabric.OK}
			if at = r.End + around(20*spacing)%time.Second + time.Microsecond; op == fabric.OpCreate {
				r.Agent, r.TargetTask, at = agent(random.IntN(agents)), uuid, at+c.backlog
			} else {
				r.Token, r.HasToken = uint64(n), true
			}
			if op == fabric.OpClaimNext || op == fabric.OpHeartbeat {
				r.Lease, r.Deadline, r.DeadlineStep = lease, ((r.Start+r.End)/2 + lease).Truncate(time.Microsecond), time.Microsecond
			}
			if op == fabric.OpClaimNext {
				r.TargetTask = uuid
			}
			records = append(records, r)
			if op == fabric.OpClaimNext && c.flawEvery > 0 && n%c.flawEvery == 0 {
				r.Agent = agent(holder + 1)
				records = append(records, r)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
	requests := map[history.AgentID]uint32{}
	for i := range records {
		requests[records[i].Agent]++
		records[i].Request = requests[records[i].Agent]
	}
	return records
}

// tick is what a run adds at once.
type tick struct {
	records   []history.Record
	watermark time.Duration
}

func ticksOf(records []history.Record) []tick {
	var ticks []tick
	for watermark := 100 * time.Millisecond; len(records) > 0; watermark += 100 * time.Millisecond {
		due := 0
		for due < len(records) && records[due].Start < watermark {
			due++
		}
		ticks, records = append(ticks, tick{records[:due], watermark}), records[due:]
	}
	return ticks
}

// ticksPerCheckpoint makes a checkpoint every two seconds.
const ticksPerCheckpoint = 20

// play adds the ticks and returns the state of each checkpoint.
func play(t testing.TB, l *Log, ticks []tick) (states [][]byte) {
	t.Helper()
	for i, tick := range ticks {
		ok(t, l.Add(tick.records, tick.watermark))
		if (i+1)%ticksPerCheckpoint == 0 {
			states = append(states, commit(t, l))
		}
	}
	return states
}

func commit(t testing.TB, l *Log) []byte {
	t.Helper()
	checkpoint, err := l.Checkpoint()
	ok(t, err)
	state, err := checkpoint.Commit()
	ok(t, err)
	return state
}

func create(t testing.TB, o Options) (string, *Log) {
	t.Helper()
	dir := t.TempDir()
	l, err := Create(dir, testHeader, o)
	ok(t, err)
	t.Cleanup(func() { l.Close() })
	return dir, l
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// blockRecords is how many records the store puts in a block.
const blockRecords = 8192

// folder is a run's history on disk, for tests that damage it.
type folder string

func folderOf(runDir string) folder { return folder(filepath.Join(runDir, "history")) }

func (f folder) segment(number int) string {
	return filepath.Join(string(f), fmt.Sprintf("%08d.seg", number))
}
