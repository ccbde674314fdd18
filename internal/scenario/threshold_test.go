package scenario

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

func TestThresholdRulesAreRead(t *testing.T) {
	claims, fifty := []fabric.Op{fabric.OpClaimNext}, Span{Fixed: 50 * time.Millisecond}
	for text, want := range map[string]Rule{
		"claim_next.p99 < 50ms":          {Calls: claims, Percent: 99, Time: fifty},
		"  Claim_Next.P999<=50 MS\r\n":   {Calls: claims, Percent: 99.9, Time: fifty, Inclusive: true},
		"claim_next.p(99.9) ≤ 0.05s":     {Calls: claims, Percent: 99.9, Time: fifty, Inclusive: true},
		"claim_next.service.max < 50ms":  {Measure: MeasureService, Calls: claims, Percent: 100, Time: fifty},
		"reclaim.p50 < 0.5 leases":       {Measure: MeasureReclaim, Percent: 50, Time: Span{Leases: 0.5}},
		"claim_next.error_rate < 1 %":    {Measure: MeasureErrorRate, Calls: claims, Limit: 0.01},
		"claim_next.error_rate < 0.01":   {Measure: MeasureErrorRate, Calls: claims, Limit: 0.01},
		"rate >= 100/s":                  {Measure: MeasureRate, Limit: 100, Inclusive: true},
		"backlog < 500":                  {Measure: MeasureBacklog, Limit: 500},
		"hazards.work_done_twice   <= 0": {Measure: MeasureHazard, Hazard: "work_done_twice", Inclusive: true},
	} {
		if got, err := (Threshold{Rule: text}).Parse(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestThresholdMistakesGetAdvice(t *testing.T) {
	for threshold, advice := range map[Threshold]string{
		{Rule: ""}:                      "such as",
		{Rule: "p99 == 5ms"}:            "one of < <= > >=",
		{Rule: "claimnext.p95 < 5ms"}:   `"claim_next.p95"`,
		{Rule: "heartbeat < 5ms"}:       `"heartbeat.p99"`,
		{Rule: "work_done_twice < 1"}:   `"hazards.work_done_twice"`,
		{Rule: "throughput > 5"}:        "error_rate, rate",
		{Rule: "get.p101 < 5ms"}:        "not a percentile",
		{Rule: "get.p99 < 50"}:          "50ms or 50s",
		{Rule: "get.p99 < -1s"}:         "not a length of time",
		{Rule: "get.p99 > 50ms"}:        `"get.p99 < 50ms"`,
		{Rule: "rate <= 5"}:             `"rate >= 5"`,
		{Rule: "rate > nan"}:            "not a number",
		{Rule: "error_rate < 5"}:        "such as 1%",
		{Rule: "error_rate < 0%"}:       `"error_rate <= 0"`,
		{Rule: "p99 < 5ms", Stop: true}: "add a window",
		{Rule: "rate > 1", Window: Span{Fixed: time.Millisecond}}:     "at least 1s",
		{Rule: "hazards.late_accepted < 1", Window: Span{Leases: 10}}: "remove window",
	} {
		if err := threshold.Validate(); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%+v gives %v, want %s", threshold, err, advice)
		}
	}
}
