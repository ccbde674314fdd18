package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Applicant asks to be a new incarnation of a cohort.
type Applicant struct {
	Cohort int `json:"cohort"`
	// Worker names the process, for reports.
	Worker string `json:"worker"`
}

// Plan is all that a cohort needs to know. It holds no secret.
type Plan struct {
	// Source is the joining cohort's own; the rest is the same for all.
	Source   history.Source `json:"-"`
	Cohorts  int            `json:"cohorts"`
	Scenario []byte         `json:"scenario"`
	Header   history.Header `json:"header"`
	Profile  fabric.Profile `json:"profile"`
	TakeOver bool           `json:"take_over"`
}

// admission answers an [Applicant]. A plan may be larger than any message, so it
// comes in pages, of which the first is here.
type admission struct {
	Format   int        `json:"format"`
	Source   wireSource `json:"source"`
	Size     int        `json:"size"`
	Checksum uint32     `json:"checksum"`
	Page     []byte     `json:"page"`
}

func servePlan(channel bus.Channel, plan Plan, admit func(Applicant) (history.Source, error)) (bus.Subscriptions, error) {
	data, err := json.Marshal(plan)
	if err != nil {
		return nil, err
	}
	checksum := crc32.ChecksumIEEE(data)
	page := func(offset uint) []byte {
		rest := data[min(offset, uint(len(data))):]
		// JSON spends four bytes on every three.
		return rest[:min(len(rest), channel.PartBytes()/4*3)]
	}
	pages, pageErr := bus.Serve(channel, "plan", func(offset uint) ([]byte, error) { return page(offset), nil })
	joins, joinErr := bus.Serve(channel, "join", func(applicant Applicant) (admission, error) {
		source, err := admit(applicant)
		return admission{bus.Format, wireSource(source), len(data), checksum, page(0)}, err
	})
	return bus.Subscriptions{joins, pages}, errors.Join(pageErr, joinErr)
}

// ErrOtherFormat says that two of a run's processes are of different versions.
var ErrOtherFormat = errors.New("use one version of leasesoak for the run and its workers")

// Join asks the judge to admit a cohort.
func Join(ctx context.Context, channel bus.Channel, applicant Applicant) (Plan, error) {
	admitted, err := bus.Ask[admission](ctx, channel, "join", applicant)
	if err != nil {
		return Plan{}, err
	}
	if admitted.Format != bus.Format {
		return Plan{}, fmt.Errorf("the run speaks format %d and this process format %d: %w", admitted.Format, bus.Format, ErrOtherFormat)
	}
	data := admitted.Page
	for page := data; len(page) > 0 && len(data) < admitted.Size; data = append(data, page...) {
		if page, err = bus.Ask[[]byte](ctx, channel, "plan", len(data)); err != nil {
			return Plan{}, err
		}
	}
	if crc32.ChecksumIEEE(data) != admitted.Checksum {
		return Plan{}, errors.New("the run was resumed while its plan was being read")
	}
	plan := Plan{Source: history.Source(admitted.Source)}
	err = json.Unmarshal(data, &plan)
	return plan, err
}
