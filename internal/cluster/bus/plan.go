package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Join asks for a new incarnation of a cohort.
type Join struct {
	Cohort int
	// Worker names the process, for reports.
	Worker string
}

// Plan is all that a cohort needs to know. It holds no secret.
type Plan struct {
	// Source is the joining cohort's own; the rest is the same for all.
	Source   history.Source `json:"-"`
	Cohorts  int
	Scenario []byte
	Header   history.Header
	Profile  fabric.Profile
	TakeOver bool
}

// admission answers a [Join]. A plan may be larger than any message, so it
// comes in pages, of which the first is here.
type admission struct {
	Format   int
	Source   history.Source
	Size     int
	Checksum uint32
	Page     []byte
}

func (r Run) servePlan(plan Plan, admit func(Join) (history.Source, error)) (subscriptions, error) {
	data, err := json.Marshal(plan)
	if err != nil {
		return nil, err
	}
	checksum := crc32.ChecksumIEEE(data)
	page := func(offset uint) []byte {
		rest := data[min(offset, uint(len(data))):]
		// JSON spends four bytes on every three.
		return rest[:min(len(rest), r.bus.partBytes()/4*3)]
	}
	pages, pageErr := serve(r.bus, r.subject("plan"), func(offset uint) ([]byte, error) { return page(offset), nil })
	joins, joinErr := serve(r.bus, r.subject("join"), func(join Join) (admission, error) {
		source, err := admit(join)
		return admission{Format, source, len(data), checksum, page(0)}, err
	})
	return subscriptions{joins, pages}, errors.Join(pageErr, joinErr)
}

// ErrOtherFormat says that two of a run's processes are of different versions.
var ErrOtherFormat = errors.New("use one version of leasesoak for the run and its workers")

// Join asks the judge to admit a cohort.
func (r Run) Join(ctx context.Context, join Join) (Plan, error) {
	admitted, err := ask[admission](ctx, r.bus, r.subject("join"), join)
	if err != nil {
		return Plan{}, err
	}
	if admitted.Format != Format {
		return Plan{}, fmt.Errorf("the run speaks format %d and this process format %d: %w", admitted.Format, Format, ErrOtherFormat)
	}
	data := admitted.Page
	for page := data; len(page) > 0 && len(data) < admitted.Size; data = append(data, page...) {
		if page, err = ask[[]byte](ctx, r.bus, r.subject("plan"), len(data)); err != nil {
			return Plan{}, err
		}
	}
	if crc32.ChecksumIEEE(data) != admitted.Checksum {
		return Plan{}, errors.New("the run was resumed while its plan was being read")
	}
	plan := Plan{Source: admitted.Source}
	err = json.Unmarshal(data, &plan)
	return plan, err
}
