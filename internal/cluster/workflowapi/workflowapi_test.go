package workflowapi

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestAStoredCohortKeepsItsMeaning(t *testing.T) {
	const stored = `{"Run":"r1","Folder":"trials/001-1","Number":2,"Among":3,"Deaf":["a"]}`
	want := Cohort{SoakID: SoakID{Run: "r1", Folder: "trials/001-1"}, Number: 2, Among: 3, Unresponsive: []string{"a"}}
	var got Cohort
	if err := json.Unmarshal([]byte(stored), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}
