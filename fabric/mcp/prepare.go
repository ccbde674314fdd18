package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
	"github.com/leasesoak/leasesoak/internal/wire/jsonscan"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// firstProbe names the client that makes the probe tasks, on stdio.
var firstProbe = fabric.Agent{Name: "probe"}

// preparation is the work of one Prepare.
type preparation struct {
	driver  *driver
	run     fabric.Run
	profile fabric.Profile
	surface surface
	// tools has each entry of tools/list by its name.
	tools map[string]gjson.Result
	// first is the client that makes the probe tasks.
	first *client
	// stranger is another holder, where the server can tell.
	stranger        *client
	adaptiveTimeout adaptiveTimeout
	// unfinished has the ids of probe tasks that are still to be finished.
	unfinished []string
	// grants has the latest lease on each probe task.
	grants map[string]grant
	// yardstick is a lease of the run's length.
	yardstick grant
	// longestAsked is the most seconds that a claim has asked for without being turned down.
	longestAsked int64
	// wholeSeconds says that deadlines have no fractions, or are not shown.
	wholeSeconds bool
	// names are the probes' own and their holders', which a refusal may mention.
	names []string
	// failedControls counts, for each tool, the controls that have failed in a row.
	failedControls map[string]int
	// heard has the wordings that need no more trials, by whether they came from get_task.
	heard map[bool][]wording
	// unlearned is an answer that stood for a refusal, but says too little to be taken for one.
	unlearned string
}

// PreparationTime is how long Prepare may need. It makes a few hundred calls and waits out a lease.
func (d *driver) PreparationTime() time.Duration { return 3 * longestLapse }

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	s := &preparation{
		driver: d, run: run, surface: surface{Mirrors: mcpwire.Mirrors{}},
		names: []string{hostAgent.Name, firstProbe.Name, holderProbes[probeOther].Name},
		tools: map[string]gjson.Result{}, grants: map[string]grant{}, failedControls: map[string]int{}, heard: map[bool][]wording{},
	}
	defer s.close(ctx)
	for _, step := range []func(context.Context) error{
		s.connect, s.learnTools, s.learnDomain, s.learnHandoff, s.learnProcesses,
		s.learnHolders, s.learnLease, s.learnRefusals, s.learnRounding, s.finishLeftovers,
	} {
		if err := step(ctx); err != nil {
			return fabric.Profile{}, err
		}
	}
	s.profile.Learned = s.surface.encode()
	s.profile.ConnectionPerClient = !s.surface.SharedProcess && d.options.Connections == 0
	return s.profile, nil
}

func (s *preparation) note(format string, values ...any) {
	s.profile.Notes = append(s.profile.Notes, fmt.Sprintf(format, values...))
}

func (s *preparation) has(tool string) bool { return s.tools[tool].Exists() }

// connect finds the era. On stdio its process becomes the shared one, until it
// is known whether each agent can have its own.
func (s *preparation) connect(ctx context.Context) error {
	d := s.driver
	d.setHost(nil)
	ctx, cancel := context.WithTimeout(ctx, 2*stepTimeout)
	defer cancel()
	return d.handshake(ctx, s.negotiate)
}

func (s *preparation) negotiate(ctx context.Context) error {
	d := s.driver
	if s.first != nil {
		s.first.session.Close()
	}
	session, err := d.dialer.Connect(ctx, hostAgent)
	if err != nil {
		return err
	}
	session.Inspect, session.Mirrors = true, s.surface.Mirrors
	s.first = &client{session: session, surface: &s.surface, options: &d.options}
	if _, err := session.Negotiate(ctx, d.pinned); err != nil {
		if d.stdio && d.pinned == "" && session.Version() == mcpwire.Modern {
			return fmt.Errorf("%w (if the server ignores what it does not know, set target.options.protocol to legacy)", err)
		}
		return err
	}
	s.surface.Version = session.Version()
	if d.stdio {
		s.surface.SharedProcess, s.surface.Host = true, d.setHost(session)
		s.first.session = session.Share(firstProbe)
		s.first.session.Inspect = true
	}
	return nil
}

func (s *preparation) open(ctx context.Context, agent fabric.Agent) (*client, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*stepTimeout)
	defer cancel()
	opened, err := s.driver.open(ctx, &s.surface, agent)
	if err != nil {
		return nil, err
	}
	opened.session.Inspect = true
	return opened, nil
}

// listing returns a page of the server's tools or resources.
func (s *preparation) listing(ctx context.Context, kind, params string) (page gjson.Result, err error) {
	err = s.adaptiveTimeout.retry(ctx, func(ctx context.Context) error {
		reply, err := s.first.session.Request(ctx, kind+"/list", "", params)
		if page = reply.Result; err == nil && !page.Get(kind).Exists() {
			return fmt.Errorf("the answer holds no %s: %s", kind, s.first.session.Quote(page.Raw))
		}
		return err
	})
	if err != nil {
		return page, fmt.Errorf("%s/list: %w", kind, err)
	}
	return page, nil
}

func (s *preparation) listTools(ctx context.Context) error {
	const maxPages = 100
	params := ""
	for range maxPages {
		page, err := s.listing(ctx, "tools", params)
		if err != nil {
			return err
		}
		for _, tool := range page.Get("tools").Array() {
			s.tools[tool.Get("name").Str] = tool
			s.surface.Mirrors.Add(tool)
		}
		if declared := page.Get("_meta.leasesoak/guarantees"); declared.Exists() {
			if err := s.profile.Guarantees.UnmarshalJSON([]byte(declared.Raw)); err != nil {
				return fmt.Errorf("the guarantees that the server declares: %s", s.first.session.Quote(err.Error()))
			}
		}
		if err := s.learnFeatures(page); err != nil {
			return err
		}
		cursor := page.Get("nextCursor")
		if cursor.Str == "" {
			return nil
		}
		params = `{"cursor":` + cursor.Raw + `}`
	}
	return fmt.Errorf("tools/list has more than %d pages", maxPages)
}

func (s *preparation) learnTools(ctx context.Context) error {
	if err := s.listTools(ctx); err != nil {
		return err
	}
	// Probing needs claim: claim_next could take somebody else's task.
	for _, tool := range []string{toolCreate, toolClaimNext, toolClaim, toolComplete, toolList} {
		if !s.has(tool) {
			return fmt.Errorf("the server has no %s tool, so it does not serve the task surface", tool)
		}
	}
	for op, tool := range map[fabric.Op]string{
		fabric.OpHeartbeat: toolHeartbeat, fabric.OpRelease: toolRelease, fabric.OpInvalidate: toolInvalidate, fabric.OpGet: toolGet,
	} {
		if !s.has(tool) {
			s.profile.Lacks = append(s.profile.Lacks, op)
		}
	}
	generation := s.tools[toolHeartbeat].Get("inputSchema.properties.generation")
	s.surface.Tokens, s.profile.Tokens = generation.Exists(), generation.Exists()
	s.surface.QuotedTokens = generation.Get("type").Str == "string"
	return s.checkFeatureTools()
}

// learnHandoff writes the one entry that every complete names.
func (s *preparation) learnHandoff(ctx context.Context) error {
	if !s.has(toolWrite) {
		s.surface.Handoff = "leasesoak"
		return nil
	}
	domain := s.surface.Domain
	write := func(ctx context.Context) error {
		call := newCall().text("entry_type", "handoff").text("title", "leasesoak run "+s.run.ID).
			text("body", "The handoff of every task of leasesoak run "+s.run.ID+".").text("domain", domain)
		err := s.first.send(ctx, toolWrite, "", call)
		id := call.reply.Tool.Payload().Get("id")
		if s.surface.Handoff = jsonscan.Value(id.Raw).Scalar(); err == nil && s.surface.Handoff == "" {
			err = s.first.quoting(errors.New("the answer holds no id"), call)
		}
		return err
	}
	err := s.adaptiveTimeout.retry(ctx, write)
	if argumentsRejected(err) {
		domain = ""
		err = s.adaptiveTimeout.retry(ctx, write)
	}
	if err != nil {
		return fmt.Errorf("writing the handoff entry: %w", err)
	}
	return nil
}

// argumentsRejected takes the error of a step that was given up, and reports whether
// the server kept saying no to its arguments, rather than to us.
func argumentsRejected(err error) bool {
	return (errors.As(err, new(*toolError)) || errors.Is(err, fabric.ErrFailed)) &&
		!errors.Is(err, fabric.ErrUnauthorized) && !errors.Is(err, fabric.ErrThrottled) && !errors.Is(err, fabric.ErrClientLost) &&
		!errors.Is(err, httpconn.ErrCannotConnect) && !errors.Is(err, httpconn.ErrTooLate)
}

// close finishes what a failed step left, as far as the server still answers.
func (s *preparation) close(ctx context.Context) {
	if s.first == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	for _, id := range slices.Clone(s.unfinished) {
		_ = s.discard(ctx, id)
	}
	if s.stranger != nil {
		s.stranger.session.Close()
	}
	s.first.session.Close()
}
