package redis

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
)

// play makes one call, whose script is given the key "k" and the task's id.
func (s server) play(t *testing.T, op fabric.Op, script, returns string) (err error) {
	call := Call{Script: script, Keys: []string{"k"}, Returns: strings.Fields(returns)}
	options := Options{Create: call, ClaimNext: call, Complete: call}
	if op != fabric.OpClaimNext {
		options.ClaimNext.Returns = []string{"key"}
	}
	options.Complete.Args = []string{"{id}"}
	queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
	switch op {
	case fabric.OpCreate:
		_, err = queue.Create(t.Context(), fabric.Key{Run: "r"}, "")
	case fabric.OpClaimNext:
		_, err = queue.ClaimNext(t.Context(), time.Minute)
	default:
		_, err = queue.Complete(t.Context(), fabric.Lease{Task: fabric.Task{ID: "job-7"}})
	}
	return err
}

func (s server) repliesOfScripts(t *testing.T) {
	const create, claim, complete = fabric.OpCreate, fabric.OpClaimNext, fabric.OpComplete
	for _, c := range []struct {
		op             fabric.Op
		reply, returns string
		want           fabric.Outcome
		words          string
	}{
		{complete, "true", "", fabric.OK, ""},
		{complete, "'1.5'", "", fabric.OK, ""},
		{complete, "redis.status_reply('OK')", "", fabric.OK, ""},
		{complete, "ARGV[1]", "", fabric.OK, ""},
		{complete, "{1, 'done'}", "", fabric.OK, ""},
		{complete, "'done'", "_", fabric.OK, ""},
		{complete, "false", "", fabric.Refused, "returned nil"},
		{complete, "0", "", fabric.Refused, "returned 0"},
		{complete, "{}", "", fabric.Refused, "returned {}"},
		{complete, "{0}", "", fabric.Refused, "returned {0}"},
		{complete, "{false, false}", "", fabric.Refused, "{nil, nil}"},
		{complete, "{0, 'stale'}", "ok _", fabric.Refused, `{0, "stale"}`},
		{complete, "{0, 'stale'}", "", fabric.Unknown, `{0, "stale"}`},
		{complete, "{0, 'stale'}", "_ _", fabric.Unknown, `{0, "stale"}`},
		{complete, "{false, 'stale'}", "_", fabric.Unknown, `{nil, "stale"}`},
		{complete, "{'maybe'}", "ok", fabric.Unknown, "maybe"},
		{complete, "-2", "", fabric.Unknown, "-2"},
		{complete, "'0'", "", fabric.Unknown, `"0"`},
		{complete, "''", "", fabric.Unknown, `""`},
		{complete, "'stale'", "", fabric.Unknown, "stale"},
		{complete, "{1, redis.pcall('INCR', KEYS[1])}", "", fabric.Unknown, "not an integer"},
		{complete, "redis.error_reply('BUSY another worker has it')", "", fabric.Unknown, "another worker"},
		{complete, "redis.error_reply('NOPERM not the holder')", "", fabric.Unknown, "not the holder"},
		{complete, "redis.pcall('XPENDING', KEYS[1] .. 'x', 'none')", "", fabric.Unknown, "NOGROUP"},
		{claim, "{'leasesoak-r-1', 0}", "key token", fabric.OK, ""},
		{claim, "{false, false}", "key token", fabric.Empty, "{nil, nil}"},
		{claim, "'empty'", "key", fabric.Unknown, "empty"},
		{claim, "{0, 'empty'}", "key token", fabric.Unknown, "empty"},
		{claim, "{0, 'leasesoak-r-1'}", "id key", fabric.OK, ""},
		{claim, "{-1, 'paused'}", "key token", fabric.Unknown, "paused"},
		{create, "nil", "", fabric.OK, ""},
		{create, "{}", "", fabric.OK, ""},
		{create, "0", "ok", fabric.Refused, "returned 0"},
		{create, "-1", "", fabric.Unknown, "-1"},
	} {
		err := s.play(t, c.op, "redis.call('SET', KEYS[1], 'text') return "+c.reply, c.returns)
		if fabric.OutcomeOf(err) != c.want || !strings.Contains(fmt.Sprint(err), c.words) {
			t.Errorf("%v returns %s: got %v (%v), want %v (%s)", c.op, c.reply, fabric.OutcomeOf(err), err, c.want, c.words)
		}
	}
}

// serverCannotWrite holds the server to what sortError assumes: that it stops a
// script at its first write or not at all.
func (s server) serverCannotWrite(t *testing.T) {
	admin := s.admin(t)
	set := func(t *testing.T, name, value string) {
		if err := admin.ConfigSet(t.Context(), name, value).Err(); err != nil {
			t.Fatal(err)
		}
	}
	const write = "return redis.call('SET', KEYS[1], 1)"
	for _, c := range []struct {
		setting, script, words string
		want                   fabric.Outcome
	}{
		{"maxmemory", write, "OOM", fabric.Failed},
		{"maxmemory", "redis.call('DEL', KEYS[1]) " + write, "", fabric.OK},
		{"min-replicas-to-write", write, "NOREPLICAS", fabric.Failed},
	} {
		set(t, c.setting, "1")
		err := s.play(t, fabric.OpComplete, c.script, "")
		set(t, c.setting, "0")
		if fabric.OutcomeOf(err) != c.want || !strings.Contains(fmt.Sprint(err), c.words) {
			t.Errorf("%s: got %v (%v), want %v", c.setting, fabric.OutcomeOf(err), err, c.want)
		}
	}
}
