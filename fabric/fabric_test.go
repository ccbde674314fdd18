package fabric

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestOnlyCertainErrorsLeaveUnknown(t *testing.T) {
	for err, want := range map[error]Outcome{
		nil:                                      OK,
		fmt.Errorf("held: %w", ErrRefused):       Refused,
		ErrEmpty:                                 Empty,
		fmt.Errorf("HTTP 429: %w", ErrThrottled): Failed,
		ErrClientLost:                            Failed,
		context.DeadlineExceeded:                 Unknown,
	} {
		if got := OutcomeOf(err); got != want {
			t.Errorf("%v is %v, want %v", err, got, want)
		}
	}
}

func TestKeysAreRecognisedAndNothingElseIs(t *testing.T) {
	key := Key{Run: "r1x2", Number: 1 << 60}
	if got := ParseKey(key.String()); got != key {
		t.Errorf("%s reads as %+v", key, got)
	}
	for _, text := range []string{"", "Fix the build", "leasesoak-", "leasesoak--1", "leasesoak-r1-one", "leasesoak-r1-1 notes", "r1-1"} {
		if got := ParseKey(text); got != (Key{}) {
			t.Errorf("%q reads as %+v", text, got)
		}
	}
}

func TestGuaranteesSurviveJSON(t *testing.T) {
	loose := Guarantees{true, true, true, true, true, true, Unbounded, time.Minute, true, time.Millisecond, 2 * time.Second, true, RestartRefills,
		3, CountMixed, time.Second, time.Minute, DuplicatesAllowed, true, LibraryGuarantees{true, time.Second, false, anyRecoveries - 1, time.Second}}
	for _, want := range []Guarantees{{}, loose, {Library: LibraryGuarantees{Drops: true, FurtherRecoveries: -1}}} {
		data, err := json.Marshal(want)
		var got Guarantees
		if err != nil || json.Unmarshal(data, &got) != nil || got != want {
			t.Errorf("%s reads as %+v, %v", data, got, err)
		}
	}
}

func TestGuaranteesAsPeopleTypeThem(t *testing.T) {
	var g Guarantees
	err := json.Unmarshal([]byte(`{"Late_Holder": " Accepted", "expiry_slack": 1.5, "admission": true, "request_lifetime": "0s"}`), &g)
	if err != nil || !g.LateAccepted || g.ExpirySlack != 1500*time.Millisecond || !g.Admission || g.Lifetime() > time.Microsecond {
		t.Errorf("%+v, %v", g, err)
	}
	for key, value := range map[string]string{"renewal": "longer", "tolerance": "unbounded", "expiry_slack": "-1s", "slack": "1s"} {
		if err := g.Set(key, value); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: %s gave %v", key, value, err)
		}
	}
}
