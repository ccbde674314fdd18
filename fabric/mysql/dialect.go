package mysql

import (
	"cmp"
	"context"
	"strconv"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
)

// dialect implements [sqlqueue.Dialect].
type dialect struct{ options sqlqueue.Options }

func (*dialect) Traits() sqlqueue.Traits {
	return sqlqueue.Traits{InsertIDs: true, ProceduresCommit: true, RaiseCode: `SIGNAL is most often "45000"`}
}

func (d *dialect) Connect(ctx context.Context, target fabric.Target, agent fabric.Agent, run fabric.Run, _ bool) (sqlqueue.Conn, error) {
	conn, err := connect(ctx, target, agent, func(config *gomysql.Config) {
		if len(d.options.Setup) > 0 {
			config.DBName = databaseOf(run)
		}
		// MySQL has no limit for an idle transaction but that for any idle session.
		for name, limit := range map[string]time.Duration{
			"innodb_lock_wait_timeout": sqlqueue.ServerTimeout, "lock_wait_timeout": sqlqueue.ServerTimeout, "wait_timeout": sqlqueue.ServerTimeout + d.options.Pause,
		} {
			config.Params[name] = cmp.Or(config.Params[name], strconv.Itoa(int(limit.Seconds())))
		}
	})
	if err != nil {
		return nil, err
	}
	err = conn.mark(ctx, run)
	if level := d.options.Level(); level != "" && err == nil {
		err = conn.exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL "+level)
	}
	if err != nil {
		conn.Disconnect()
		return nil, classifyUnsent(err)
	}
	return conn, nil
}

// ParseTime takes the time to be in UTC. Deadlines are compared only with each other.
func (*dialect) ParseTime(text []byte) time.Time {
	parsed, _ := time.Parse(time.DateTime, string(text))
	return parsed
}
