package main

import (
	"github.com/leasesoak/leasesoak/fabric/command"
	"github.com/leasesoak/leasesoak/fabric/etcd"
	"github.com/leasesoak/leasesoak/fabric/httpapi"
	"github.com/leasesoak/leasesoak/fabric/jetstream"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/fabric/postgres"
	"github.com/leasesoak/leasesoak/fabric/redis"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// drivers lists the kinds of target, one line each.
var drivers = []scenario.Driver{
	scenario.NewDriver("mcp", mcp.New, mcp.Example, "http", "https"),
	scenario.NewDriver("httpapi", httpapi.New, httpapi.Example),
	scenario.NewDriver("command", command.New, command.Example),
	scenario.NewDriver("postgres", postgres.New, postgres.Example, "postgres", "postgresql"),
	scenario.NewDriver("redis", redis.New, redis.Example, "redis", "rediss"),
	scenario.NewDriver("jetstream", jetstream.New, jetstream.Example, "nats", "tls"),
	scenario.NewDriver("etcd", etcd.New, etcd.Example, "etcd", "etcds"),
}
