package preflight

import (
	"context"
	"errors"
	"slices"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// CheckFeatures refuses a scenario that insists on a feature which its target lacks.
// Most drivers know that from their options. The others must ask the target, which
// is then tried out on its own. Any other trouble is left for the run to report.
func CheckFeatures(ctx context.Context, s *scenario.Scenario, drivers []scenario.Driver, serve []string) error {
	if !slices.ContainsFunc(s.Mix.Uses(), func(use agents.Use) bool { return *use.Amount > 0 }) {
		return nil
	}
	if outline, known := outlineOf(s, drivers); known {
		return lacking(s, outline.Features, !slices.Contains(outline.Lacks, fabric.OpFail), outline.Guarantees)
	}
	if terms, err := TryTarget(ctx, s, drivers, serve); err == nil {
		return lacking(s, terms.Header.Features, terms.Header.Has(fabric.OpFail), terms.Header.Guarantees)
	}
	return nil
}

func outlineOf(s *scenario.Scenario, drivers []scenario.Driver) (outline fabric.Profile, known bool) {
	driver, err := s.Target.NewDriver(drivers, nil)
	if err != nil {
		return outline, false
	}
	defer driver.Close()
	outliner, known := driver.(fabric.Outliner)
	if !known {
		return outline, false
	}
	outline = outliner.Outline()
	return outline, overrideGuarantees(&outline, s.Target.Guarantees) == nil
}

func lacking(s *scenario.Scenario, features fabric.Features, canFail bool, promised fabric.Guarantees) (all error) {
	for _, use := range s.Mix.Uses() {
		if *use.Amount > 0 && !use.Possible(features, canFail, promised) {
			all = errors.Join(all, s.Lacking(use))
		}
	}
	return all
}
