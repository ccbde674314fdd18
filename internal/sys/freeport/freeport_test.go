package freeport

import "testing"

func TestPortsDoNotRepeat(t *testing.T) {
	seen := map[int]bool{}
	for range 1000 {
		port, err := Find()
		if err != nil || seen[port] {
			t.Fatalf("got port %d (%v) after %d others", port, err, len(seen))
		}
		seen[port] = true
	}
}
