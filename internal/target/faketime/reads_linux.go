package faketime

import "golang.org/x/sys/unix"

// watchReads returns a function that says, once, whether a file in the folder has been read since.
func watchReads(dir string) (func() bool, error) {
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if _, err := unix.InotifyAddWatch(events, dir, unix.IN_ACCESS|unix.IN_ONESHOT); err != nil {
		unix.Close(events)
		return nil, err
	}
	return func() bool {
		defer unix.Close(events)
		length, _ := unix.Read(events, make([]byte, 1024))
		return length > 0
	}, nil
}
