package process

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// The kernel's death signal exists on Linux alone, reaches no grandchild, and
// is dropped when a child changes user. So one small shell keeps the set of
// live groups, as variables, and kills them when its input closes: which it
// does however this process ends.
const watchdogScript = `
trap '' HUP INT TERM
while read -r verb group; do
	if [ "$verb" = watch ]; then export "group_$group=1"; else unset "group_$group"; fi
done
for entry in $(set); do
	case $entry in group_*) entry=${entry%%=*}; kill -s KILL -- "-${entry#group_}" ;; esac
done`

// watchdog returns the shell's input, or nil on a system with no shell, where
// the death signal is all there is.
var watchdog = sync.OnceValue(func() *os.File {
	input, orders, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer input.Close()
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "leasesoak-watchdog")
	cmd.Stdin, cmd.Env, cmd.Dir = input, []string{}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if cmd.Start() != nil {
		orders.Close()
		return nil
	}
	return orders
})

func watch(group int)   { fmt.Fprintln(watchdog(), "watch", group) }
func unwatch(group int) { fmt.Fprintln(watchdog(), "forget", group) }

// unwatchWhenEmpty forgets a group once it has no members, because its number
// may then be given to a stranger.
func unwatchWhenEmpty(group int) {
	if signalGroup(group, 0) != nil {
		unwatch(group)
		return
	}
	time.AfterFunc(200*time.Millisecond, func() { unwatchWhenEmpty(group) })
}
