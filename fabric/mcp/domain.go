package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
)

// learnDomain makes the first probe task, and learns from it where tasks go and
// how they become claimable.
func (s *preparation) learnDomain(ctx context.Context) error {
	chosen, own := s.driver.options.Domain, "leasesoak-"+s.run.ID
	domain := cmp.Or(chosen, own)
	probe, err := s.createProbe(ctx, domain)
	if chosen == "" && argumentsRejected(err) {
		domain = s.servedDomain(ctx)
		probe, err = s.createProbe(ctx, domain)
	}
	if err != nil {
		return err
	}
	s.surface.Domain = cmp.Or(probe.domain, domain)
	if chosen != "" && !strings.EqualFold(s.surface.Domain, chosen) {
		return fmt.Errorf("the server put a task for domain %q in %q", chosen, s.first.session.Quote(probe.domain))
	}
	if s.surface.Domain != own {
		s.note("The run has no domain of its own: it uses %q, where nobody else may file or claim tasks meanwhile.",
			s.first.session.Quote(cmp.Or(s.surface.Domain, "the server's default")))
	}
	if probe.task().Key != (fabric.Key{Run: s.run.ID}) {
		return errors.New("create_task: the answer does not show the task's title, by which a run knows its tasks")
	}
	s.surface.TellsTime = s.first.session.KnowsClock() && s.has(toolGet)
	return s.learnStates(ctx, probe)
}

// servedDomain returns the first domain that has a T0 resource, or none, which leaves the choice to the server.
func (s *preparation) servedDomain(ctx context.Context) string {
	listed, _ := s.listing(ctx, "resources", "")
	for _, uri := range listed.Get("resources.#.uri").Array() {
		if domain, found := strings.CutPrefix(uri.Str, "memory://t0/"); found {
			return domain
		}
	}
	return ""
}

func (s *preparation) learnStates(ctx context.Context, probe taskView) error {
	admission := probe.state() == fabric.StatusProposed
	s.profile.Guarantees.Admission = admission
	if admission {
		s.surface.Unfinished = []string{probe.status}
		var err error
		if probe, err = s.openProbe(ctx); err != nil {
			return err
		}
	} else {
		s.profile.Lacks = append([]fabric.Op{fabric.OpAdmit}, s.profile.Lacks...)
	}
	if probe.state() != fabric.StatusOpen {
		return fmt.Errorf("a task that should be free has status %q: is something else claiming tasks in this domain?",
			s.first.session.Quote(probe.status))
	}
	s.surface.Unfinished = append(s.surface.Unfinished, probe.status, "claimed")
	listBlocked := func(ctx context.Context) error {
		_, err := s.first.list(ctx, "blocked")
		return err
	}
	if probe.status == "open" && s.adaptiveTimeout.retry(ctx, listBlocked) == nil {
		s.surface.Unfinished = append(s.surface.Unfinished, "blocked")
	}
	return nil
}

// learnProcesses gives each agent a process if a second one sees the first's
// changes. It is opened before the task is made: a server that reads its store
// only when it starts must not pass.
func (s *preparation) learnProcesses(ctx context.Context) error {
	if !s.driver.stdio {
		return nil
	}
	err := s.secondProcessShares(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	switch mode := s.driver.options.processMode(); {
	case err != nil && mode == perAgent:
		return fmt.Errorf("processes is per_agent, but a second process does not share the first's tasks: %w", err)
	case err != nil:
		s.note("All agents share one server process, because a second one did not share its tasks.")
		return nil
	case mode == sharedProcess:
		s.surface.Host = ""
		return nil
	}
	s.surface.SharedProcess, s.surface.Host = false, ""
	own, err := s.open(ctx, firstProbe)
	if err != nil {
		return err
	}
	s.first = own
	s.driver.setHost(nil)
	return nil
}

func (s *preparation) secondProcessShares(ctx context.Context) error {
	opening, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	session, err := s.driver.begin(opening, s.surface.Version, fabric.Agent{Name: "probe.second", Number: 1})
	if err != nil {
		return err
	}
	defer session.Close()
	second := &client{session: session, surface: &s.surface, options: &s.driver.options}
	// In the modern era nothing has been sent yet, so the process may still be loading.
	loaded := func() error {
		_, err := second.list(opening, "claimed")
		return err
	}
	if err := retry(opening, loaded); err != nil {
		return err
	}
	got, err := s.takeProbe(ctx, second, wholeSeconds(s.run.Lease))
	if err == nil {
		s.finish(ctx, got)
	}
	return err
}
