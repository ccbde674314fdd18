package scenario

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/spelling"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

func defaultScenario() *Scenario {
	return &Scenario{
		Format:     Format,
		Agents:     200,
		Workers:    1,
		Lease:      Duration(2 * time.Second),
		Duration:   Span{Leases: 10},
		Work:       Span{Leases: 0.5},
		Heartbeat:  Span{Leases: 0.33},
		Poll:       Span{Leases: 0.25},
		Payload:    64,
		Mix:        Mix{Finish: 60, FinishLate: 6, Release: 8, Abandon: 5, Disconnect: 2, Zombie: 6, Reclaim: 3, Audit: 10}.WithAuto(),
		Timeout:    Duration(5 * time.Second),
		MaxOutage:  Duration(10 * time.Second),
		MaxHistory: 10e9,
	}
}

// defaults returns what the document is decoded onto.
func (d *document) defaults() *Scenario {
	s := defaultScenario()
	s.Name = stem(d.name)
	if d.replacesWeights("mix") {
		s.Mix = Mix{}
	}
	if races := find(d.root, "races"); races != nil && len(races.Content) > 0 {
		s.Races = Races{Rivals: 4}
		if !d.replacesWeights("races") {
			s.Races = Races{Rivals: 4, Stampede: 1, Ambush: 1, ReleaseClaim: 1, InvalidateComplete: 1, AdmitClaim: 1}
		}
	}
	return s
}

// replacesWeights says whether a block lists weights of its own. An override of
// one weight changes that one alone.
func (d *document) replacesWeights(block string) bool {
	for key, value := range entries(find(d.root, block)) {
		if name := spelling.Fold(key.Value); name != "rate" && name != "rivals" && !d.patches[value] {
			return true
		}
	}
	return false
}

func (d *document) has(key string) bool {
	_, given := d.origins[key]
	return given
}

// fillIn sets the defaults that depend on other values.
func (d *document) fillIn(s *Scenario) {
	d.fillInPhases(s)
	if s.Races != (Races{}) && !d.has("races.rate") {
		s.Races.Rate = 1
	}
	for i := range s.Faults {
		d.fillInFault(&s.Faults[i], join("faults", i))
	}
	for i := range s.Target.Start {
		if process := &s.Target.Start[i]; process.Name == "" {
			process.Name = fmt.Sprint("process", i+1)
		}
	}
	s.Target.URL = splitURLs(s.Target.URL)
}

func (d *document) fillInPhases(s *Scenario) {
	if len(s.Phases) == 0 {
		return
	}
	var total Span
	fewest, most := MaxAgents, 0
	for i := range s.Phases {
		phase := &s.Phases[i]
		if phase.Name == "" {
			phase.Name = fmt.Sprint("phase ", i+1)
		}
		total = Span{Fixed: min(total.Fixed+phase.Duration.Fixed, maxSpan+1), Leases: total.Leases + phase.Duration.Leases}
		fewest, most = min(fewest, phase.Agents), max(most, phase.Agents)
	}
	if !d.has("duration") {
		s.Duration = total
	}
	if !d.has("agents") && fewest > 0 {
		s.Agents = most
	}
}

func (d *document) fillInFault(f *Fault, key string) {
	if kind, err := spelling.Choose("kind", string(f.Kind), faultKinds); err == nil {
		f.Kind = faults.Kind(kind)
	}
	if direction, err := spelling.Choose("direction", string(f.Direction), directions); err == nil {
		f.Direction = faults.Direction(direction)
	}
	if len(f.Leader) > 0 && f.Process == "" {
		f.Process = faults.Leader
	}
	if !d.has(key + ".for") {
		f.For = Span{Leases: 1}
	}
	if !d.has(key + ".share") {
		f.Share = 1
	}
	if !d.has(key+".delay") && (f.Kind == faults.Delay || f.Kind == faults.Random) {
		f.Delay = Span{Fixed: 200 * time.Millisecond}
	}
}
