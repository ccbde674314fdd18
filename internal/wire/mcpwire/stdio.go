package mcpwire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

const (
	// anyID waits for a response that no other call is waiting for.
	anyID = ""
	// maxOwed bounds the requests that a process has left unanswered.
	maxOwed = 1 << 17
)

var (
	errBacklog  = fmt.Errorf("%w: the server has too many requests unanswered", fabric.ErrFailed)
	errNotRead  = fmt.Errorf("%w: the server does not read its input", fabric.ErrFailed)
	errSilence  = errors.New("no answer: timed out")
	errOnlyJunk = errors.New("no answer: timed out, and the server's output is not JSON-RPC")
)

func (s *Session) pipe(ctx context.Context, ex *exchange, reply *Reply) (err error) {
	ex.body = append(ex.body, '\n')
	reply.Body, err = s.process.call(ctx, gjson.ParseBytes(ex.id).Str, ex.body, s.Limit)
	if s.process.strayOutput.Swap(false) {
		reply.fault(FaultStrayOutput)
		if errors.Is(err, errSilence) {
			return errOnlyJunk
		}
	}
	if err != nil {
		return err
	}
	reply.Message = reply.Body
	return reply.read(ex.id, s.version == Modern, s.Quote)
}

func (p *process) awaitsReply(id []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.owed[string(id[1:len(id)-1])] != nil
}

// call writes a line and waits for the response with the given id. An id stays
// owed after its caller has given up, so a late answer is never taken for another's.
func (p *process) call(ctx context.Context, id string, line []byte, limit int) (string, error) {
	ctx, cancel := httpconn.Bound(ctx)
	defer cancel()
	answer := make(chan string, 1)
	p.mu.Lock()
	full := len(p.owed) >= maxOwed
	if !full {
		p.owed[id], p.limit = answer, max(p.limit, limit)
	}
	p.mu.Unlock()
	if full {
		return "", errBacklog
	}
	if err := p.notify(ctx, line); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.owed, id)
		return "", err
	}
	select {
	case message := <-answer:
		return message, nil
	case <-ctx.Done():
		return "", errSilence
	case <-p.done:
		if len(answer) > 0 {
			return <-answer, nil
		}
		return "", p.why
	}
}

// notify writes one line.
func (p *process) notify(ctx context.Context, line []byte) error {
	if ctx.Err() != nil {
		return httpconn.ErrTooLate
	}
	select {
	case p.writing <- struct{}{}:
	case <-ctx.Done():
		return errNotRead
	}
	defer func() { <-p.writing }()
	if why := p.ended(); why != nil {
		return fmt.Errorf("%w: %w", fabric.ErrClientLost, why)
	}
	deadline, _ := ctx.Deadline()
	_ = p.stdin.SetWriteDeadline(deadline)
	written, err := p.stdin.Write(line)
	switch {
	case err == nil:
		return nil
	case written > 0:
		// Half a line would spoil the next, and its rest must not be sent late.
		p.abort(errors.New("the server stopped reading its input in the middle of a request"))
		return errors.New("the server stopped reading its input")
	}
	select {
	case <-p.done:
		return fmt.Errorf("%w: %w", fabric.ErrClientLost, p.why)
	case <-ctx.Done():
		return errNotRead
	}
}

// readOutput hands out responses until the output ends.
func (p *process) readOutput(output io.Reader) {
	reader := bufio.NewReader(output)
	var line strings.Builder
	for {
		part, err := reader.ReadSlice('\n')
		line.Write(part)
		if errors.Is(err, bufio.ErrBufferFull) {
			if limit := p.replyLimit(); line.Len() > limit {
				p.abort(fmt.Errorf("the server's answer is larger than the limit of %d MiB", limit>>20))
				return
			}
			continue
		}
		if text := strings.TrimSpace(line.String()); text != "" {
			p.deliver(text)
		}
		if line.Reset(); err != nil {
			return
		}
	}
}

func (p *process) replyLimit() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit
}

func (p *process) deliver(line string) {
	var message envelope
	ok := message.parse(line)
	if ok && message.method != "" {
		p.answerServer(message)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	id := gjson.Parse(message.id).Str
	if p.owed[id] == nil {
		id = anyID
	}
	if nameless := message.failure != "" && (message.id == "" || message.id == "null"); nameless && len(p.owed) == 1 {
		for only := range p.owed {
			id = only
		}
	}
	if !ok || p.owed[id] == nil {
		p.strayOutput.Store(true)
		return
	}
	p.owed[id] <- line
	delete(p.owed, id)
}

// answerServer answers a ping, on which some servers end a session, and turns other requests down.
func (p *process) answerServer(request envelope) {
	if request.id == "" || !p.answering.CompareAndSwap(false, true) {
		return
	}
	outcome := `"error":{"code":-32601,"message":"method not found"}`
	if request.method == `"ping"` {
		outcome = `"result":{}`
	}
	// Writing here could block the reading that the server is waiting on.
	go func() {
		defer p.answering.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = p.notify(ctx, []byte(`{"jsonrpc":"2.0","id":`+request.id+`,`+outcome+"}\n"))
	}()
}
