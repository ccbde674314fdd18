package main

import (
	"github.com/leasesoak/leasesoak/fabric/command"
	"github.com/leasesoak/leasesoak/fabric/httpapi"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// drivers lists the kinds of target, one line each.
var drivers = []scenario.Driver{
	scenario.NewDriver("mcp", mcp.New, mcp.Example, "http", "https"),
	scenario.NewDriver("httpapi", httpapi.New, httpapi.Example),
	scenario.NewDriver("command", command.New, command.Example),
}
