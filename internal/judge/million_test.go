//go:build linux

package judge_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/dev/testnats"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

var (
	loadFlag    = flag.Duration("load", 10*time.Minute, "how long BenchmarkMillionAgents applies its load")
	profileFlag = flag.String("judgeprofile", "", "a file for the CPU profile of its judge after the resume")
)

// crowdRun is a run of crowds, whose judge has a process of its own and is killed halfway.
type crowdRun struct {
	Agents, Cohorts int
	// Period is the time between an agent's calls.
	Period, Lease, Duration time.Duration
	Dir, NATS, Profile      string
}

// judgeNews is what the judge's process prints, ten times a second. The last has the result.
type judgeNews struct {
	Elapsed time.Duration
	// Lag is the furthest that any cohort's watermark has trailed.
	Lag    time.Duration
	Held   int
	Result *result.Result
}

const crowdRunVariable = "LEASESOAK_TEST_JUDGE"

func TestMain(m *testing.M) {
	if settings := os.Getenv(crowdRunVariable); settings != "" {
		var run crowdRun
		if err := json.Unmarshal([]byte(settings), &run); err != nil {
			log.Fatal(err)
		}
		if err := run.serveJudge(context.Background()); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

func (r crowdRun) openJudge(ctx context.Context) (*judge.Judge, error) {
	// The target is never called.
	s, err := scenario.Parse("crowds", fmt.Appendf(nil, "target: {url: http://127.0.0.1:1/mcp}\nagents: %d\nlease: %v\nduration: %v", r.Agents, r.Lease, r.Duration), nil, drivers)
	if err != nil {
		return nil, err
	}
	connection, err := bus.Connect(bus.Access{URL: r.NATS})
	if err != nil {
		return nil, err
	}
	config := judge.Config{Dir: r.Dir, Channel: connection.Channel(runID), Observer: judge.NoObserver{}, Scenario: s, TargetMemory: func() uint64 { return 0 }}
	if judge.CanResume(r.Dir) {
		return judge.Resume(ctx, config, false)
	}
	terms := judge.Terms{Cohorts: r.Cohorts, Load: cohort.LoadOf(s, r.Lease), Profile: fabric.Profile{Lease: r.Lease}}
	terms.Header = history.Header{Origin: time.Now(), Complete: true, Guarantees: fabric.Guarantees{RequestLifetime: terms.Load.Timeout + time.Second/2}}
	return judge.Start(ctx, config, terms)
}

// serveJudge asks of the judge what a run does: its progress every second, and its result every ten.
func (r crowdRun) serveJudge(ctx context.Context) error {
	if r.Profile != "" {
		file, err := os.Create(r.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	j, err := r.openJudge(ctx)
	if err != nil {
		return err
	}
	var news judgeNews
	var mutex sync.Mutex
	go func() {
		for second := 1; ; second++ {
			time.Sleep(time.Second)
			held := j.Progress().Held
			mutex.Lock()
			news.Held = max(news.Held, held)
			if mutex.Unlock(); second%10 == 0 {
				j.Snapshot()
			}
		}
	}()
	out := json.NewEncoder(os.Stdout)
	for over := false; !over && err == nil; time.Sleep(100 * time.Millisecond) {
		mutex.Lock()
		news.Elapsed, _, over = j.Elapsed()
		news.Lag = max(news.Lag, j.Lag())
		err = out.Encode(news)
		mutex.Unlock()
	}
	if err == nil {
		_, _, err = j.BeginSettling(ctx)
	}
	mutex.Lock()
	news.Result = j.Finish()
	return cmp.Or(err, out.Encode(news))
}

// judgeLife is what one of the judge's processes said last, and what it cost.
type judgeLife struct {
	judgeNews
	// opening is the time until it served.
	opening, cpu time.Duration
	peakBytes    int64
}

// runJudge runs a judge's process until it ends, or kills it after that much load.
func (r crowdRun) runJudge(t testing.TB, killAfter time.Duration) (life judgeLife) {
	process := exec.CommandContext(t.Context(), os.Args[0])
	process.Env, process.Stderr = append(os.Environ(), crowdRunVariable+"="+string(judge.Must(json.Marshal(r)))), os.Stderr
	printed, began := json.NewDecoder(judge.Must(process.StdoutPipe())), time.Now()
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	for printed.Decode(&life.judgeNews) == nil {
		if life.opening = cmp.Or(life.opening, time.Since(began)); life.Elapsed >= killAfter {
			_ = process.Process.Kill()
		}
	}
	if err := process.Wait(); life.Elapsed < killAfter && (err != nil || life.Result == nil) {
		t.Fatalf("the judge ended after %v: %v", life.Elapsed, err)
	}
	state := process.ProcessState
	life.cpu, life.peakBytes = state.UserTime()+state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss<<10
	return life
}

// run fails unless the result has every call that was sent, and no violation.
func (r crowdRun) run(t testing.TB) (killed, resumed judgeLife) {
	r.Dir, r.NATS = t.TempDir(), testnats.Start(t, t.TempDir(), 0)
	ctx, stop := context.WithCancel(t.Context())
	crowds := make([]crowd, r.Cohorts)
	var loading sync.WaitGroup
	defer loading.Wait()
	defer stop()
	for i := range crowds {
		crowds[i] = crowd{period: r.Period, lease: r.Lease, random: rand.New(rand.NewPCG(uint64(i), 1)), agents: make([]crowdAgent, r.Agents/r.Cohorts)}
		host := cohort.Host{Bus: judge.Must(bus.Connect(bus.Access{URL: r.NATS})), Drivers: drivers, FilesChecked: true, NewWorkload: crowds[i].incarnate}
		loading.Go(func() {
			defer host.Bus.Close()
			// The workflow too starts a cohort again until it has seen the load through.
			for ctx.Err() == nil && host.Run(ctx, runID, i+1) != nil {
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	killed = r.runJudge(t, r.Duration/2)
	r.Profile = *profileFlag
	resumed = r.runJudge(t, fabric.Unbounded)
	stop()
	loading.Wait()

	var sent uint64
	for i := range crowds {
		sent += crowds[i].sent
	}
	// No call is due while there is no judge. A cohort that tires of waiting for it reports all its calls, and leaves no gap.
	found, due := resumed.Result, float64(r.Agents)*float64(r.Duration-resumed.opening)/float64(r.Period)
	if found.Calls != sent || float64(sent) < 0.99*due || found.ViolatingTasks > 0 || found.IncidentTotals[result.IncidentGap] > uint64(r.Cohorts) {
		t.Errorf("of %.0f calls that were due, %d were sent and %d judged, with %+v and %+v", due, sent, found.Calls, found.IncidentTotals, found.Witnesses)
	}
	t.Logf("%d calls sent and %d judged, on %d tasks: %+v", sent, found.Calls, found.Tasks, found.Invariants[:2])
	if checkpoint, err := os.Stat(filepath.Join(r.Dir, "checkpoint")); err == nil {
		t.Logf("the last checkpoint took %d kB, and the history %d MB", checkpoint.Size()/1e3, found.History.Bytes/1e6)
	}
	return killed, resumed
}

func TestAKilledJudgeJudgesEveryCall(t *testing.T) {
	t.Parallel()
	_, resumed := crowdRun{Agents: 400, Cohorts: 2, Period: 400 * time.Millisecond, Lease: 2 * time.Second, Duration: 6 * time.Second}.run(t)
	if honoured := resumed.Result.Invariants[1]; honoured.Checked == 0 || resumed.Result.IncidentTotals[result.IncidentGap] != 2 {
		t.Errorf("%+v, with %+v", honoured, resumed.Result.Incidents)
	}
}

// docs/performance.md describes this benchmark.
func BenchmarkMillionAgents(b *testing.B) {
	for b.Loop() {
		killed, resumed := crowdRun{Agents: 1_000_000, Cohorts: 20, Period: 10 * time.Second, Lease: 30 * time.Second, Duration: *loadFlag}.run(b)
		found, lag, peak := resumed.Result, max(killed.Lag, resumed.Lag), max(killed.peakBytes, resumed.peakBytes)
		b.Logf("before the kill: %.2f s behind at most, %d MB, %.0f CPU-s; after it: %.2f s, %d MB, %.0f CPU-s",
			killed.Lag.Seconds(), killed.peakBytes/1e6, killed.cpu.Seconds(), resumed.Lag.Seconds(), resumed.peakBytes/1e6, resumed.cpu.Seconds())
		b.ReportMetric(float64(found.Calls)/loadFlag.Seconds(), "calls/s")
		b.ReportMetric(float64(max(killed.Held, resumed.Held)), "held")
		b.ReportMetric(lag.Seconds(), "lag-s")
		b.ReportMetric(float64(peak)/1e6, "judge-MB")
		b.ReportMetric(float64(killed.cpu+resumed.cpu)/float64(found.Calls), "judge-cpu-ns/call")
		b.ReportMetric(resumed.opening.Seconds(), "resume-s")
		b.ReportMetric(float64(found.History.Bytes)/float64(found.Calls-found.History.DroppedCalls), "stored-B/call")
		if lag >= judge.MaxUnreported || peak >= 2e9 {
			b.Errorf("it was %v behind, and took %d MB", lag, peak/1e6)
		}
	}
}
