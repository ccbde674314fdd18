package redis

import (
	"context"
	"fmt"
	"regexp"

	"github.com/leasesoak/leasesoak/fabric"
)

// clientNameOf is the name of an agent's connections, by which the server lists them.
func clientNameOf(run fabric.Run) string { return "leasesoak-" + run.ID }

// KillConnections has the server with the run's keys end the connections that bear the run's name.
func (d *driver) KillConnections(ctx context.Context, run fabric.Run, profile fabric.Profile) (killed int, err error) {
	operator, err := d.operate(ctx, run, profile)
	if err != nil {
		return 0, err
	}
	defer operator.Close()
	clients, err := operator.conn.ClientList(ctx).Result()
	if err != nil {
		return 0, fmt.Errorf("CLIENT LIST: %w", err)
	}
	own := regexp.MustCompile(`(?m)^id=(\d+) .* name=` + clientNameOf(run) + ` `)
	for _, client := range own.FindAllStringSubmatch(clients, -1) {
		count, err := operator.conn.ClientKillByFilter(ctx, "ID", client[1]).Result()
		if killed += int(count); err != nil {
			return killed, fmt.Errorf("CLIENT KILL: %w", err)
		}
	}
	return killed, nil
}
