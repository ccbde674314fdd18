// Package socket makes a connection's reads and writes cheaper.
package socket

import "time"

// FreshFor is for how long after an answer a connection is used without asking the kernel whether it is still there.
const FreshFor = 2 * time.Millisecond
