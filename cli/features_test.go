package cli

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// None of these targets exists, and starting one would leave a mark.
func TestALackingFeatureIsRefusedBeforeAnythingStarts(t *testing.T) {
	const perCall = "driver: command, command: [queue], options: {create: {args: [a, '{key}'], answer: {id: i}}, claim_next: {args: [b, '{lease_ms}'], answer: {id: i, key: k}, empty: 3}, complete: {args: [c, '{key}'], refused: 4}}"
	for _, c := range []struct{ target, lacks, has string }{
		{"url: 'etcd://127.0.0.1:1'", "delay", ""},
		{"url: 'etcd://127.0.0.1:1'", "fail", ""},
		{"url: 'postgres://127.0.0.1:1/x'", "group", ""},
		{"url: 'mysql://u@127.0.0.1:1/x'", "wait", ""},
		{"url: 'redis://127.0.0.1:1', options: {stream: {batch: true}}", "poison", "batch"},
		{"url: 'nats://127.0.0.1:1', options: {max_deliver: 3}", "batch", "poison"},
		{"url: 'beanstalkd://127.0.0.1:1'", "unique", "priority"},
		{"url: 'sqs+http://127.0.0.1:1', options: {fifo: true}", "delay", "group"},
		{"url: 'amqp://127.0.0.1:1'", "delay", "fail"},
		{perCall, "priority", ""},
	} {
		for _, verb := range [][]string{{"run"}, {"run", "--dry-run"}, {"hunt"}, {"capacity"}} {
			t.Chdir(t.TempDir())
			text := "mix:\n  finish: 1\n  " + c.lacks + ": 0.1\n"
			if c.has != "" {
				text += "  " + c.has + ": 0.1\n"
			}
			text += "target: {" + c.target + ", start: [{command: touch started, ready: '127.0.0.1:1'}]}\n"
			if err := os.WriteFile("q.yaml", []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			drivers, _ := newDriverSet()
			root := newRootCommand(drivers)
			root.SetArgs(append(verb, "q.yaml", "--temporal", "127.0.0.1:1"))
			root.SetOut(new(bytes.Buffer))
			err := root.Execute()
			if _, usage := errors.AsType[usageError](err); !usage || !strings.HasPrefix(err.Error(), "q.yaml:3") || strings.Count(err.Error(), "as it is set up") != 1 {
				t.Errorf("%v with %s: %v", verb, c.target, err)
			}
			if left, _ := filepath.Glob("*"); len(left) != 1 {
				t.Errorf("%v with %s leaves %v", verb, c.target, left)
			}
		}
	}
}
