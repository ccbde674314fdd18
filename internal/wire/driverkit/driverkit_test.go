package driverkit

import (
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/fabric"
)

func TestATargetThatTheDriverWouldMisreadIsRefused(t *testing.T) {
	urls := []string{"redis://host"}
	for want, target := range map[string]fabric.Target{
		"is missing":     {},
		"of the form":    {URLs: []string{"nats://host"}},
		"target.headers": {URLs: urls, Headers: map[string]string{"Authorization": "x"}},
		"replica_header": {URLs: urls, ReplicaHeader: "X-Node"},
	} {
		if err := CheckURLs(target, "redis"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := CheckURLs(fabric.Target{URLs: urls}, "redis"); err != nil {
		t.Error(err)
	}
}
