package process

import (
	"errors"
	"syscall"
)

// entry is a row of the system's process table.
type entry struct {
	pid, parent, group int
	resident           uint64
}

// tree returns the child's group and all its descendants, parents first. A
// group is not enough: PostgreSQL, for one, gives each backend its own.
func (c *Child) tree() []entry { return c.treeIn(table) }

func (c *Child) treeIn(table func() []entry) []entry {
	if c.Ended() {
		return nil
	}
	var tree []entry
	children := map[int][]entry{}
	for _, row := range table() {
		if row.group == c.pid || row.pid == c.pid {
			tree = append(tree, row)
		} else {
			children[row.parent] = append(children[row.parent], row)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].pid]...)
	}
	return tree
}

// SignalTree signals the child's group and every descendant that has left it.
func (c *Child) SignalTree(signal syscall.Signal) error {
	if signal == syscall.SIGKILL {
		// The dead lose their children, so the tree must hold still to be listed.
		_ = c.SignalTree(syscall.SIGSTOP)
	}
	signalled := map[int]bool{}
	var failures error
	// Only a stop keeps forks from outrunning the list, so only it is repeated.
	for again := true; again; {
		again = false
		for _, row := range c.tree() {
			if signalled[row.pid] {
				continue
			}
			signalled[row.pid] = true
			if err := syscall.Kill(row.pid, signal); !errors.Is(err, syscall.ESRCH) {
				failures = errors.Join(failures, err)
			}
			again = signal == syscall.SIGSTOP && failures == nil
		}
	}
	return failures
}

// Adopt makes descendants that have left the child's group, as under su, end
// with this process too.
func (c *Child) Adopt() { c.adopt(c.tree()) }

func (c *Child) adopt(tree []entry) {
	for _, row := range tree {
		if row.pid == row.group && row.group != c.pid {
			watch(row.group)
			unwatchWhenEmpty(row.group)
		}
	}
}

// Pids returns the ids of the child and its descendants.
func (c *Child) Pids() (pids []int) {
	for _, row := range c.tree() {
		pids = append(pids, row.pid)
	}
	return pids
}

// HasDescendants reports whether the child has started a process that still runs.
func (c *Child) HasDescendants() bool { return len(c.tree()) > 1 }

// Memory returns the resident bytes of the child and its descendants.
func (c *Child) Memory() uint64 {
	var total uint64
	for _, row := range c.tree() {
		total += row.resident
	}
	return total
}
