package latency

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

func TestATallyIsStoredByNames(t *testing.T) {
	tally := Tally{Late: 1, Unauthorized: 2, Throttled: 3}
	calls := &tally.Calls[fabric.OpClaimNext]
	calls.Outcomes[fabric.Empty] = 2
	calls.Response.Record(5 * time.Microsecond)
	calls.Service.Record(0)
	tally.Reclaim.Record(2 * time.Hour)
	const want = `{"calls":{"claim_next":{"response":{"counts":"BQE="},"service":{"counts":"AAAB"},"outcomes":{"empty":2}}},` +
		`"reclaim":{"counts":"gICAtA0B","clamped":1},"late":1,"unauthorized":2,"throttled":3}`
	if got, err := json.Marshal(tally.Stored()); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	var stored StoredTally
	if err := json.Unmarshal([]byte(want), &stored); err != nil || !reflect.DeepEqual(stored.Tally(), tally) {
		t.Errorf("got %+v, %v", stored, err)
	}
	for _, bad := range []string{`{"calls":{"frobnicate":{}}}`, `{"reclaim":{"counts":"BQ=="}}`, `{"reclaim":{"counts":"AA=="}}`, `{"reclaim":{"counts":"gA=="}}`} {
		if json.Unmarshal([]byte(bad), new(StoredTally)) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestPackedListsComeBackAsTheyWere(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var got packedList
		want := packedList{}
		for range random.IntN(6) {
			want = append(want, make(packedList, random.IntN(600))...)
			want = append(want, random.Uint64()>>random.IntN(65))
		}
		text, _ := want.MarshalText()
		if err := got.UnmarshalText(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v came back as %v, %v", want, got, err)
		}
	}
}
