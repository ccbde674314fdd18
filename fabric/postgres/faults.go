package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// killQuery must not terminate in its WHERE, whose conditions may be tried in any order.
const killQuery = `SELECT count(*) FILTER (WHERE pg_terminate_backend(pid))
	FROM (SELECT pid FROM pg_stat_activity WHERE application_name = %s AND usename = session_user AND pid <> pg_backend_pid() OFFSET 0) AS own`

// KillConnections has the servers end the sessions that bear the run's name.
func (d *driver) KillConnections(ctx context.Context, run fabric.Run, _ fabric.Profile) (int, error) {
	name := d.settings(run)[applicationName]
	return driverkit.SumOverEndpoints(d.target, func(target fabric.Target, agent fabric.Agent) (int, error) {
		conn, err := connect(ctx, target, agent, map[string]string{applicationName: name})
		if err != nil {
			return 0, err
		}
		defer conn.Disconnect()
		switch {
		case conn.pooled:
			return 0, errors.New("behind a pooler the server's sessions are shared with other clients: give the server's own URL, or use kind reset")
		case conn.ParameterStatus(applicationName) != name:
			return 0, errors.New("the run's sessions are known by their application_name: leave that out of target.url and PGAPPNAME")
		}
		reply := conn.ExecParams(ctx, fmt.Sprintf(killQuery, literal(name)), nil, nil, nil, nil).Read()
		if reply.Err != nil {
			return 0, reply.Err
		}
		return strconv.Atoi(string(reply.Rows[0][0]))
	})
}

// HoldTransaction keeps a snapshot, so that no row that dies from now on can be vacuumed.
func (d *driver) HoldTransaction(ctx context.Context, run fabric.Run) (end func(context.Context) error, err error) {
	conn, err := driverkit.FirstReachable(d.target, func(target fabric.Target, agent fabric.Agent) (*connection, error) {
		// Under another name it outlasts KillConnections.
		return connect(ctx, target, agent, map[string]string{applicationName: d.settings(run)[applicationName] + " long transaction"})
	})
	if err != nil {
		return nil, err
	}
	const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0; SELECT txid_current()"
	if err := conn.Exec(ctx, begin).Close(); err != nil {
		conn.Disconnect()
		return nil, err
	}
	return sqlqueue.EndHeld(conn), nil
}
