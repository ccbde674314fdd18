package main

import (
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// drivers lists the kinds of target, one line each.
var drivers = []scenario.Driver{}
