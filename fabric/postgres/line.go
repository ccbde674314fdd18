package postgres

import (
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

// line lies between the library's messages and the connection. While one prepared statement
// follows another, it reads each answer in the same wait as it writes the request.
type line struct {
	conn net.Conn
	// reader is the library's, which may go on reading in the background after a write of the library's own.
	reader   io.Reader
	messages *pgproto3.Frontend
	// answered is when a prepared statement was last answered, unless something was written since.
	answered time.Time
	// asking says that the write under way is to wait for its answer. That leaves unread, or readErr.
	asking  bool
	unread  []byte
	readErr error

	bound     pgproto3.BindComplete
	row       pgproto3.DataRow
	completed pgproto3.CommandComplete
	ready     pgproto3.ReadyForQuery
	room      [512]byte
}

func newLine(reader io.Reader, conn net.Conn) *line {
	l := &line{conn: conn, reader: reader}
	l.messages = pgproto3.NewFrontend(l, l)
	return l
}

// ask sends the messages that wait. Only a fresh connection is left to wait for news, since the
// server may have ended an idle one already, and behind a proxy nothing more would then come.
func (l *line) ask() error {
	l.asking = time.Since(l.answered) <= socket.FreshFor && l.messages.ReadBufferLen()+len(l.unread) == 0
	err := l.messages.Flush()
	l.asking = false
	return err
}

func (l *line) noteAnswer() { l.answered = monotonic.Now() }

func (l *line) Write(request []byte) (int, error) {
	if l.answered = (time.Time{}); !l.asking {
		return l.conn.Write(request)
	}
	written, read, err := socket.Exchange(l.conn, request, l.room[:])
	if written < len(request) {
		return written, err
	}
	l.unread, l.readErr = l.room[:read], err
	return written, nil
}

func (l *line) Read(into []byte) (n int, err error) {
	switch {
	case len(l.unread) > 0:
		n = copy(into, l.unread)
		l.unread = l.unread[n:]
	case l.readErr != nil:
		err, l.readErr = l.readErr, nil
	default:
		n, err = l.reader.Read(into)
	}
	return n, err
}

// takeUsual returns the next message if it has come whole, and the library would keep nothing of it. Else it returns nil.
func (l *line) takeUsual(transactionStatus byte) (message pgproto3.BackendMessage) {
	// A message is its kind, and then a length that counts its own four bytes.
	const head = 5
	if len(l.unread) < head || l.messages.ReadBufferLen() > 0 {
		return nil
	}
	end := 1 + int64(binary.BigEndian.Uint32(l.unread[1:]))
	switch kind := l.unread[0]; {
	case end < head || end > int64(len(l.unread)):
	case kind == '2':
		message = &l.bound
	case kind == 'D':
		message = &l.row
	case kind == 'C':
		message = &l.completed
	case kind == 'Z' && l.unread[end-1] == transactionStatus:
		message = &l.ready
	}
	if message == nil || message.Decode(l.unread[head:end]) != nil {
		return nil
	}
	l.unread = l.unread[end:]
	return message
}
