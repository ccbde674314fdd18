package scenario

import (
	"cmp"
	"errors"
	"math"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/internal/sys/spelling"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// LibraryDriver runs a job library's own producer and consumers.
const LibraryDriver = "library"

const (
	usualConsumers = 3
	// usualSlots is how many jobs a consumer runs at once, unless agents says otherwise.
	usualSlots = 4
	// libraryLeases is the usual duration, and the time between two faults of a kind.
	libraryLeases = 30
)

// IsLibrary says whether the target is a job library or a lock.
func (t Target) IsLibrary() bool { return spelling.Fold(t.Driver) == LibraryDriver }

// IsLock says whether the target has consumers and no producer.
func (t Target) IsLock() bool {
	options, err := readDocument("target.options", []byte(t.Options))
	return t.IsLibrary() && err == nil && find(options.root, "producer") == nil
}

// consumerCommand returns a job library's consumer, or nothing if the options are not valid.
func (t Target) consumerCommand() (command Command) {
	options, err := readDocument("target.options", []byte(t.Options))
	if err != nil {
		return nil
	}
	consumer, dir := find(options.root, "consumer"), find(options.root, "dir")
	if consumer == nil || options.decode(consumer, "consumer", reflect.ValueOf(&command).Elem()) != nil || len(command) == 0 {
		return nil
	}
	if dir != nil && strings.Contains(command[0], "/") && !filepath.IsAbs(command[0]) {
		command[0] = filepath.Join(dir.Value, command[0])
	}
	return command
}

// fillInLibrary sets the defaults that a job library has of its own.
func (d *document) fillInLibrary(s *Scenario) error {
	options := find(d.root, "target", "options")
	if !s.Target.IsLibrary() || options == nil || options.Kind != yaml.MappingNode {
		return nil
	}
	give := func(key string, value *yaml.Node) *yaml.Node {
		if find(options, key) == nil {
			options.Content = append(options.Content, newText(key), value)
		}
		return find(options, key)
	}
	var consumers int
	given := give("consumers", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: strconv.Itoa(usualConsumers)})
	if err := d.decode(given, "target.options.consumers", reflect.ValueOf(&consumers).Elem()); err != nil {
		return err
	}
	if err := d.placePrograms(options, give); err != nil {
		return err
	}
	if url := find(d.root, "target", "url"); url != nil && d.flags[url] != "" && d.flags[find(d.root, "target", "start")] == "" {
		// A file starts its own broker only for want of one.
		s.Target.Start = nil
	}
	slots := usualSlots
	if find(options, "producer") == nil {
		// A lock has one slot for each consumer, whatever the scenario says.
		slots, s.Agents = 1, max(consumers, 1)
	}
	if !d.has("agents") {
		s.Agents = min(max(consumers, 1), MaxAgents/slots) * slots
	}
	if !d.has("duration") && len(s.Phases) == 0 {
		s.Duration = Span{Leases: libraryLeases}
	}
	if !d.has("work") {
		s.Work = Span{Leases: 0.25}
	}
	if !d.has("max_outage") {
		s.MaxOutage = Duration(20 * time.Second)
	}
	if find(d.root, "faults") == nil {
		s.Faults = consumerFaults(s)
	}
	return nil
}

// placePrograms makes the programs' folder absolute, so that a resumed run and a worker find them.
func (d *document) placePrograms(options *yaml.Node, give func(string, *yaml.Node) *yaml.Node) (err error) {
	from := filepath.Dir(d.name)
	if consumer := cmp.Or(find(options, "dir"), find(options, "consumer")); consumer == nil || d.flags[consumer] != "" {
		from = "."
	}
	dir := give("dir", newText("."))
	if dir.Kind == yaml.ScalarNode && !filepath.IsAbs(dir.Value) && (dir.Value == "" || dir.Value[0] != '$') {
		dir.Value, err = filepath.Abs(filepath.Join(from, dir.Value))
	}
	return err
}

// consumerFaults are a pause, a kill and a SIGTERM, if they fit. The SIGTERM
// comes last, since either of the others could excuse a job that it has lost.
func consumerFaults(s *Scenario) (list []Fault) {
	lease := max(time.Duration(s.Lease), 1)
	leases := min(float64(s.Duration.Of(lease))/float64(lease), libraryLeases)
	if leases < fewestFaultLeases {
		return nil
	}
	for _, usual := range []struct {
		kind        faults.Kind
		at, lasting float64
	}{{faults.Pause, 0.15, 2}, {faults.Kill, 0.4, 1}, {faults.Restart, 0.7, 1}} {
		fault := Fault{Kind: usual.kind, Process: faults.Consumer, Share: 1, At: Span{Leases: math.Round(100*usual.at*leases) / 100}, For: Span{Leases: usual.lasting}}
		if s.Duration.Of(lease) > libraryLeases*lease {
			fault.Every = Span{Leases: libraryLeases}
		}
		list = append(list, fault)
	}
	return list
}

// fewestFaultLeases is the shortest run that has room for all three.
const fewestFaultLeases = 12

func checkLibrary(s *Scenario) *KeyError {
	switch {
	case !s.Target.IsLibrary():
		return nil
	case s.Races.Rate > 0:
		return &KeyError{Key: "races", Err: errors.New("a job library makes its own claims, so they cannot be raced: remove it")}
	case len(s.Settle.Commands) > 0 || s.Settle.Restart:
		return wrong("settle", "commands and restart need reads of a job, which a library has not: use a fault of kind restart")
	}
	for i, process := range s.Target.Start {
		if process.Name == faults.Consumer {
			return wrong(join("target.start", i)+".name", "%q stands for the library's consumers: rename it", process.Name)
		}
	}
	return nil
}
