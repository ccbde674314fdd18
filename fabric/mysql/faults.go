package mysql

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// errNoSuchThread answers the kill of a session that has ended meanwhile.
const errNoSuchThread = 1094

// markOf is the name of the lock by which the session with that id shows that it is the
// run's. The process list has no label, and the user and the database may be others' too.
func markOf(run fabric.Run, id string) string {
	return fmt.Sprintf("CONCAT('leasesoak %s ', %s)", run.ID, id)
}

// mark passes over a server that has no such locks, as Galera may not. None of its sessions is then killed.
func (c *connection) mark(ctx context.Context, run fabric.Run) error {
	if err := c.exec(ctx, "DO GET_LOCK("+markOf(run, "CONNECTION_ID()")+", 0)"); numberOf(err) == 0 {
		return err
	}
	return nil
}

// KillConnections has the servers end the sessions that bear the run's mark.
func (d *driver) KillConnections(ctx context.Context, run fabric.Run, _ fabric.Profile) (int, error) {
	return driverkit.SumOverEndpoints(d.target, func(target fabric.Target, agent fabric.Agent) (killed int, err error) {
		conn, err := connect(ctx, target, agent, func(config *gomysql.Config) { config.DBName = "" })
		if err != nil {
			return 0, err
		}
		defer conn.Disconnect()
		ids, err := conn.column(ctx, "SELECT CAST(id AS CHAR) FROM information_schema.processlist WHERE IS_USED_LOCK("+markOf(run, "id")+") = id")
		for _, id := range ids {
			if err := conn.exec(ctx, "KILL CONNECTION "+id); err == nil {
				killed++
			} else if numberOf(err) != errNoSuchThread {
				return killed, err
			}
		}
		return killed, err
	})
}

// column returns the texts of a query with one column.
func (c *connection) column(ctx context.Context, sql string) (texts []string, err error) {
	rows, err := c.session.(sqldriver.QueryerContext).QueryContext(ctx, sql, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for row := make([]sqldriver.Value, 1); ; texts = append(texts, fmt.Sprintf("%s", row[0])) {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return texts, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// HoldTransaction keeps a read view, so that InnoDB can purge no version that dies from now on.
func (d *driver) HoldTransaction(ctx context.Context, _ fabric.Run) (end func(context.Context) error, err error) {
	conn, err := d.operate(ctx)
	if err != nil {
		return nil, err
	}
	const begin = "SET SESSION wait_timeout = 2147483; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT"
	if err := conn.exec(ctx, begin); err != nil {
		conn.Disconnect()
		return nil, err
	}
	return sqlqueue.EndHeld(conn), nil
}
