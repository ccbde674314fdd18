package main

import (
	"testing"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
)

func TestTheDriverKeepsTheContract(t *testing.T) {
	driver, err := New(fabric.Target{URLs: []string{"dir://" + t.TempDir()}}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer driver.Close()
	fabrictest.Lifecycle(t, driver, fabrictest.LifecycleOptions{Parallel: true})
}
