package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/scenario/starter"
)

// server is a MariaDB or a MySQL that offers TLS and asks for a password.
type server struct{ target fabric.Target }

// startServer starts MariaDB, or the MySQL whose mysqld LEASESOAK_MYSQLD names.
func startServer(t *testing.T) server {
	dir, address := testserver.Dir(t), testenv.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	small := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--loose-innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=2"}
	program := os.Getenv("LEASESOAK_MYSQLD")
	install := testserver.Command(t.Context(), t, dir, program, append(small, "--initialize-insecure")...)
	if program == "" {
		program = testenv.Program(t, "apt-get install mariadb-server", "mariadbd", "/usr/sbin/mariadbd")
		install = testserver.Command(t.Context(), t, dir, testenv.Program(t, "apt-get install mariadb-server", "mariadb-install-db"), append(small, "--skip-test-db", "--skip-name-resolve")...)
	}
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	trust := testserver.Certificate(t, dir)
	testserver.WriteFile(t, dir, "init.sql", fmt.Appendf(nil, "CREATE USER soak IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO soak;\n", testserver.Password))
	testserver.Start(t, dir, address, program, append(small, "--bind-address="+host, "--port="+port, "--socket="+filepath.Join(dir, "socket"), "--skip-name-resolve",
		"--loose-mysqlx=OFF", "--skip-log-bin", "--init-file="+filepath.Join(dir, "init.sql"), "--ssl-cert="+filepath.Join(dir, "cert.pem"), "--ssl-key="+filepath.Join(dir, "key.pem"))...)
	s := server{fabric.Target{URLs: []string{"mysql://soak@" + address}, TLS: trust, Credential: testserver.Credential(testserver.Password)}}
	testserver.AwaitDriver(t, s.driver(t, Options{}))
	// The server ignores the interrupt by which the others are stopped.
	t.Cleanup(func() {
		if conn, err := s.driver(t, Options{}).(*driver).operate(context.Background()); err == nil {
			_ = conn.exec(context.Background(), "SHUTDOWN")
			conn.Disconnect()
		}
	})
	return s
}

func (s server) driver(t *testing.T, options Options) fabric.Driver {
	t.Helper()
	driver, err := New(s.target, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = driver.Close() })
	return driver
}

func example(t *testing.T) Options {
	options := testserver.StarterOptions[Options](t, "mysql")
	options.Connections = 1
	return options
}

func TestAgainstServer(t *testing.T) {
	s := startServer(t)
	t.Run("own table", func(t *testing.T) {
		fabrictest.Lifecycle(t, s.driver(t, Options{Connections: 4}), fabrictest.LifecycleOptions{Parallel: true})
		testserver.Soak(t, s.driver(t, Options{}), 2*time.Second)
	})
	t.Run("starter", func(t *testing.T) {
		testenv.OnlyInFull(t, "the other tests use its SQL")
		text, _ := starter.For("mysql")
		fabrictest.Lifecycle(t, testserver.FromScenario(t, "mysql", text, s.target, New), fabrictest.LifecycleOptions{Parallel: true})
	})
	testserver.CheckOutcomes(t, s.target, func(target fabric.Target) (fabric.Driver, error) { return New(target, example(t)) })
	t.Run("outcomes of complete", s.outcomesOfComplete)
	t.Run("forms of claim", s.formsOfClaim)
	t.Run("duplicates", s.duplicatesAreRefused)
	t.Run("deadlock", s.deadlockIsAFailure)
	t.Run("mistakes", s.mistakesStopPrepare)
	t.Run("faults", s.faultsTakeHold)
}

func (s server) faultsTakeHold(t *testing.T) {
	testserver.CheckKillConnections(t, func() fabric.Driver { return s.driver(t, Options{}) })
	holder := s.driver(t, Options{})
	conn, err := holder.(*driver).operate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Disconnect()
	testserver.CheckLongTransaction(t, holder, func() string {
		// The server renews this table only when it has been left alone for 100 ms.
		open, err := conn.column(t.Context(), "SELECT CAST(COUNT(*) AS CHAR) FROM information_schema.innodb_trx")
		time.Sleep(150 * time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		return open[0]
	})
}

const (
	finish  = `UPDATE jobs SET status = 'completed' WHERE id = @id`
	nothing = `UPDATE jobs SET holder = '@id?' WHERE false`
	fails   = `UPDATE jobs SET payload = NULL`
)

func (s server) outcomesOfComplete(t *testing.T) {
	const (
		function = `CREATE FUNCTION settle(job bigint, matches bool) RETURNS int DETERMINISTIC
			BEGIN UPDATE jobs SET status = 'completed' WHERE id = job AND matches; RETURN ROW_COUNT(); END`
		procedure = `CREATE PROCEDURE settle(job bigint, how text) BEGIN
			IF how = 'signal' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'lease lost'; END IF;
			UPDATE jobs SET status = 'completed' WHERE id = job AND how <> 'no';
			IF how IN ('yes', 'no') THEN SELECT ROW_COUNT() AS ok; END IF;
			IF how = 'words' THEN SELECT 'stale' AS result; END IF;
			IF how = 'halfway' THEN COMMIT; SELECT 1 AS ok; ` + fails + `; END IF;
			END`
	)
	signalled := []string{"45000"}
	for name, c := range map[string]struct {
		sql       []string
		isolation string
		refused   []string
		want      fabric.Outcome
		// done says that the task is completed although the call is not ok.
		done bool
	}{
		"no row":                  {sql: []string{nothing}, want: fabric.Refused},
		"matched but not changed": {sql: []string{finish, finish}, want: fabric.OK},
		"no row rolls back":       {sql: []string{finish, nothing}, want: fabric.Refused},
		"own BEGIN and COMMIT":    {sql: []string{"START TRANSACTION", finish, "BEGIN", nothing, "COMMIT"}, want: fabric.Refused},
		"error rolls back":        {sql: []string{finish, fails}, want: fabric.Failed},
		"error after a commit":    {sql: []string{finish, fails}, isolation: "none", want: fabric.Unknown, done: true},
		"no row after a read":     {sql: []string{"SELECT id, NOW() AS at FROM jobs", nothing}, isolation: "none", want: fabric.Refused},
		"no row after a function": {sql: []string{"SELECT settle(@id, true) > 0 AS ok", nothing}, isolation: "none", want: fabric.Unknown, done: true},
		"stored 0":                {sql: []string{"SELECT attempts FROM jobs WHERE id = @id FOR UPDATE", finish}, want: fabric.OK},
		"function's 1":            {sql: []string{"SELECT settle(@id, true)"}, want: fabric.OK},
		"function's 0":            {sql: []string{"SELECT settle(@id, false)"}, want: fabric.Refused},
		"user variable":           {sql: []string{"SET @`job` = @id", "UPDATE jobs SET status = 'completed' WHERE id = @`job` AND @@autocommit"}, want: fabric.OK},
		"procedure's yes":         {sql: []string{"CALL settle(@id, 'yes')"}, want: fabric.OK},
		"procedure's no":          {sql: []string{"CALL settle(@id, 'no')"}, want: fabric.Refused},
		"procedure's words":       {sql: []string{"CALL settle(@id, 'words')"}, want: fabric.Unknown, done: true},
		"silent procedure":        {sql: []string{"CALL settle(@id, '')"}, want: fabric.Unknown, done: true},
		"no signal":               {sql: []string{"CALL settle(@id, '')"}, refused: signalled, want: fabric.OK},
		"listed signal":           {sql: []string{"CALL settle(@id, 'signal')"}, refused: signalled, want: fabric.Refused},
		"procedure fails late":    {sql: []string{"CALL settle(@id, 'halfway')"}, want: fabric.Unknown, done: true},
		"procedure commits":       {sql: []string{"SELECT id FROM jobs", "CALL settle(@id, 'halfway')"}, want: fabric.Unknown, done: true},
		"session ends":            {sql: []string{finish, "KILL CONNECTION_ID()"}, want: fabric.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			options := example(t)
			options.Setup = append(options.Setup, function, procedure)
			options.Complete, options.Isolation, options.RefusedCodes = c.sql, c.isolation, c.refused
			queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
			task := queue.Add(t, 1)
			_, err := queue.Complete(t.Context(), testserver.Take(t, queue, time.Minute))
			read, _ := queue.Client.(fabric.Getter).Get(t.Context(), task)
			if fabric.OutcomeOf(err) != c.want || (read.Status == fabric.StatusCompleted) != (c.done || c.want == fabric.OK) {
				t.Errorf("got %v (%v) and a task that is %v, want %v", fabric.OutcomeOf(err), err, read.Status, c.want)
			}
		})
	}
}

// formsOfClaim tries the ways in which people do without RETURNING.
func (s server) formsOfClaim(t *testing.T) {
	const (
		columns = "SELECT id, job_key AS `key`, token FROM jobs "
		grant   = "UPDATE jobs SET status = 'claimed', run_at = UTC_TIMESTAMP(6) + INTERVAL @lease SECOND"
		open    = " WHERE status = 'open' ORDER BY id LIMIT "
	)
	for name, c := range map[string]struct {
		sql  []string
		want []uint64
	}{
		"list of ids":    {[]string{columns + open + "@max FOR UPDATE", grant + " WHERE id IN (@ids) AND '?' <> @agent"}, []uint64{1, 2}},
		"mark":           {[]string{"SELECT UUID() AS mark", grant + ", holder = @mark" + open + "@max", columns + "WHERE holder = @mark"}, []uint64{1, 2}},
		"LAST_INSERT_ID": {[]string{grant + ", id = LAST_INSERT_ID(id)" + open + "1", columns + "WHERE id = LAST_INSERT_ID()"}, []uint64{1}},
		"procedure":      {[]string{"CALL take(@max)"}, []uint64{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			options := example(t)
			options.Setup = append(options.Setup, "CREATE PROCEDURE take(most int) BEGIN "+columns+open+"most; "+strings.ReplaceAll(grant, "@lease", "60")+open+"most; END")
			options.ClaimNext = c.sql
			queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
			for number := range uint64(3) {
				if task := queue.Add(t, number+1); task.ID != fmt.Sprint(number+1) {
					t.Errorf("task %d has the id %s", number+1, task.ID)
				}
			}
			if got, err := queue.Batch(t, 2); !slices.Equal(got, c.want) || !queue.Profile.Tokens {
				t.Errorf("got %v (%v), want %v with tokens", got, err, c.want)
			}
			if _, err := queue.Complete(t.Context(), testserver.Take(t, queue, time.Minute)); err != nil {
				t.Error(err)
			}
			_, _ = queue.Batch(t, 2)
			if got, err := queue.Batch(t, 2); !errors.Is(err, fabric.ErrEmpty) {
				t.Errorf("got %v (%v), want nothing", got, err)
			}
		})
	}
}

func (s server) duplicatesAreRefused(t *testing.T) {
	const into = " INTO jobs (job_key, payload, holder) VALUES (@key, '', @unique)"
	for _, sql := range [][]string{{"INSERT" + into}, {"INSERT IGNORE" + into}, {"INSERT" + into + " ON DUPLICATE KEY UPDATE id = id", "SELECT id FROM jobs WHERE job_key = @key"}} {
		options := example(t)
		options.Setup, options.Create = append(options.Setup, "ALTER TABLE jobs ADD UNIQUE (holder)"), sql
		queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
		unique := fabric.CreateOptions{Unique: "u"}
		if first, second := queue.AddWith(t, 1, unique), queue.AddWith(t, 2, unique); first != nil || !errors.Is(second, fabric.ErrRefused) {
			t.Errorf("%s: got %v, then %v", sql, first, second)
		}
	}
}

func (s server) deadlockIsAFailure(t *testing.T) {
	options := example(t)
	// Each call locks its own task, waits until the other has too, and then wants the other's.
	options.Connections, options.Isolation = 2, "read committed"
	options.Setup = append(options.Setup, `CREATE PROCEDURE meet(job int) BEGIN
		DO GET_LOCK(CONCAT('deadlock', job), 0); WHILE IS_FREE_LOCK(CONCAT('deadlock', 3 - job)) DO DO SLEEP(0.01); END WHILE; END`,
		`CREATE FUNCTION meet(job int) RETURNS int DETERMINISTIC BEGIN CALL meet(job); RETURN 1; END`)
	options.Complete = []string{finish, "-- optional\nSELECT meet(@id)", "UPDATE jobs SET holder = NULL WHERE id = 3 - @id"}
	queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
	ended := make(chan error)
	for number := range uint64(2) {
		task, client := queue.Add(t, number+1), queue.Another(t, fmt.Sprint("b", number))
		go func() {
			_, err := client.Complete(t.Context(), fabric.Lease{Task: task})
			ended <- err
		}()
	}
	first, second := <-ended, <-ended
	if lost := cmp.Or(first, second); first != nil && second != nil || fabric.OutcomeOf(lost) != fabric.Failed || !strings.Contains(lost.Error(), "Deadlock") {
		t.Errorf("got %v and %v, want one to fail by a deadlock", first, second)
	}
}

func (s server) mistakesStopPrepare(t *testing.T) {
	const upsert = "INSERT INTO jobs (job_key, payload) VALUES (@key, @unique) ON DUPLICATE KEY UPDATE id = id"
	for want, spoil := range map[string]func(*Options){
		"complete: statement 1: Error 1064":         func(o *Options) { o.Complete = []string{"UPDAT jobs"} },
		"release: statement 1: there is no @tokn":   func(o *Options) { o.Release = []string{"SELECT @tokn"} },
		"so write `key`":                            func(o *Options) { o.List = []string{"SELECT job_key AS key FROM jobs"} },
		"where there is no RETURNING":               func(o *Options) { o.Release = []string{finish + " RETURNING id"} },
		"claim_next must return a column named key": func(o *Options) { o.ClaimNext = []string{"SELECT id, token FROM jobs"} },
		"get must return a column named status":     func(o *Options) { o.Get = []string{"SELECT 1"} },
		"whether or not it changed one":             func(o *Options) { o.Create = []string{upsert} },
		"setup: statement 2":                        func(o *Options) { o.Setup = append(o.Setup, "DO 1; CREATE TABEL x") },
		"remove one of them":                        func(o *Options) { o.Batch = 10 },
	} {
		options := example(t)
		spoil(&options)
		// The run's id is the same each time: a database left behind would skip the setup.
		_, err := s.driver(t, options).Prepare(t.Context(), fabric.Run{ID: "mistake", Lease: time.Second})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
