package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

const (
	toolClaimBatch = "claim_batch"
	toolFail       = "fail"
	// refusalMark opens a refusal by a server that declares features.
	refusalMark = "refused: "
)

var errNoTasks = errors.New("the answer holds no list of tasks")

// learnFeatures takes what a page of tools/list declares. The memory surface has
// none of this, so a server that does not declare it is never asked for it.
func (s *preparation) learnFeatures(page gjson.Result) error {
	declared := page.Get("_meta.leasesoak/features")
	if !declared.Exists() {
		return nil
	}
	s.surface.Extended = true
	if err := s.profile.Features.UnmarshalJSON([]byte(declared.Raw)); err != nil {
		return fmt.Errorf("the features that the server declares: %s", s.first.session.Quote(err.Error()))
	}
	return nil
}

func (s *preparation) checkFeatureTools() error {
	if s.profile.Features.Has(fabric.FeatureBatch|fabric.FeatureWait) && !s.has(toolClaimBatch) {
		return fmt.Errorf("the server declares batch or wait, but has no %s tool", toolClaimBatch)
	}
	if s.surface.Extended && !s.has(toolFail) {
		s.profile.Lacks = append(s.profile.Lacks, fabric.OpFail)
	}
	slices.Sort(s.profile.Lacks)
	return nil
}

// extendedClient is the client of a server that declares features.
type extendedClient struct{ *client }

// number adds an argument, unless it is zero.
func (c *call) number(key string, value int64) *call {
	if value != 0 {
		c.arguments = strconv.AppendInt(mcpwire.AppendKey(c.arguments, key), value, 10)
	}
	return c
}

func wholeMillis(length time.Duration) int64 {
	return driverkit.RoundUp(length, time.Millisecond).Milliseconds()
}

func (c extendedClient) CreateWith(ctx context.Context, key fabric.Key, payload string, options fabric.CreateOptions) (fabric.Answer, error) {
	call := newCall().number("delay_ms", wholeMillis(options.Delay)).number("priority", int64(options.Priority))
	return c.create(ctx, key, payload, call.text("group", options.Group).text("unique", options.Unique))
}

func (c extendedClient) Fail(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	call := c.holding(held)
	return call.end(c.about(ctx, toolFail, held.Task.ID, call))
}

func (c extendedClient) ClaimBatch(ctx context.Context, lease time.Duration, options fabric.ClaimOptions) ([]fabric.Answer, error) {
	call := newCall().text("domain", c.surface.Domain).number("max", int64(options.Max)).number("wait_ms", wholeMillis(options.Wait))
	answers, err := c.claimBatch(ctx, wholeSeconds(lease), call)
	if request, err := call.end(err); err != nil {
		return []fabric.Answer{{Request: request.Request, Replica: request.Replica, Waited: request.Waited, WireFault: request.WireFault}}, err
	}
	return answers, nil
}

func (c extendedClient) claimBatch(ctx context.Context, seconds int64, call *call) (answers []fabric.Answer, err error) {
	if c.mayHold != nil {
		if err := c.mayHold(); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	if err := c.send(ctx, toolClaimBatch, "", call.seconds(seconds)); err != nil {
		return nil, err
	}
	grants := call.reply.Tool.Payload().Get("tasks")
	if !grants.IsArray() {
		return nil, c.quoting(errNoTasks, call)
	}
	request := call.answer
	for _, grant := range grants.ForEach {
		call.answer, call.view = request, taskView{}
		if call.view.readAnswer(grant.Raw); call.view.id == "" {
			return nil, c.quoting(errNoTask, call)
		}
		if err := c.readGrant(call, seconds, began); err != nil {
			return nil, err
		}
		answers = append(answers, call.answer)
	}
	if len(answers) == 0 {
		return nil, errEmptyBatch
	}
	return answers, nil
}

var errEmptyBatch = fmt.Errorf(`%w: {"tasks":[]}`, fabric.ErrEmpty)
