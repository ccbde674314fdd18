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
	scenario.NewDriver("mcp", mcp.New, "http", "https"),
	scenario.NewDriver("httpapi", httpapi.New),
	scenario.NewDriver("command", command.New),
	scenario.NewDriver("postgres", postgres.New, "postgres", "postgresql"),
	scenario.NewDriver("redis", redis.New, "redis", "rediss"),
	scenario.NewDriver("jetstream", jetstream.New, "nats", "tls"),
	scenario.NewDriver("etcd", etcd.New, "etcd", "etcds"),
}
