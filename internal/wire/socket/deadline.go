//go:build linux && !386

package socket

import (
	"errors"
	"os"
	"sync"
	"time"
)

// deadline is a read or write deadline whose timer is never put off. A load moves its deadlines
// with each call, and nearly none is reached, so a timer that has gone off early is just set again.
type deadline struct {
	mutex sync.Mutex
	// armed is the connection's own deadline, and no later than wanted. The zero time is none.
	wanted, armed time.Time
	arm           func(time.Time) error
}

func (d *deadline) set(to time.Time) (err error) {
	d.mutex.Lock()
	if d.wanted = to; !to.IsZero() && (d.armed.IsZero() || to.Before(d.armed)) {
		d.armed, err = to, d.arm(to)
	}
	d.mutex.Unlock()
	return err
}

// rearmed reports whether an error came only of an earlier deadline, so that the call must be made again.
func (d *deadline) rearmed(err error) bool {
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if !d.wanted.IsZero() && time.Until(d.wanted) <= 0 {
		return false
	}
	d.armed = d.wanted
	return d.arm(d.wanted) == nil
}

func (d *direct) SetReadDeadline(to time.Time) error  { return d.reading.deadline.set(to) }
func (d *direct) SetWriteDeadline(to time.Time) error { return d.writing.deadline.set(to) }

func (d *direct) SetDeadline(to time.Time) error {
	if err := d.reading.deadline.set(to); err != nil {
		return err
	}
	return d.writing.deadline.set(to)
}
