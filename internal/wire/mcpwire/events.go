package mcpwire

import "bytes"

// eventScanner finds the response in a stream of server-sent events, past empty
// events, events of other types and the server's own messages. It looks at each
// byte once, however the stream is cut up.
type eventScanner struct {
	// line is where the current line starts, and next the first byte not yet seen.
	line, next int
	data       []byte
	// foreign says that the current event has a type other than message, and so is not MCP's.
	foreign bool
	// response is the first message that has no method.
	response string
	// junk says that an event's data was not a JSON object.
	junk bool
}

func (e *eventScanner) reset() { *e = eventScanner{data: e.data[:0]} }

// scan takes all of the stream so far, and reports whether the response is in it.
func (e *eventScanner) scan(stream []byte) bool {
	for e.response == "" {
		length := bytes.IndexAny(stream[e.next:], "\r\n")
		if length < 0 {
			e.next = len(stream)
			return false
		}
		end := e.next + length
		if secondOfCRLF := end > 0 && stream[end] == '\n' && stream[end-1] == '\r'; !secondOfCRLF {
			e.takeLine(stream[e.line:end])
		}
		e.line, e.next = end+1, end+1
	}
	return true
}

// finish takes a stream that has ended, perhaps without a last blank line.
func (e *eventScanner) finish(stream []byte) string {
	if !e.scan(stream) {
		e.takeLine(stream[e.line:])
		e.takeLine(nil)
	}
	return e.response
}

func (e *eventScanner) takeLine(line []byte) {
	if e.line == 0 {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	if value, isData := bytes.CutPrefix(line, []byte("data:")); isData {
		e.data = append(append(e.data, value...), '\n')
	}
	if name, isType := bytes.CutPrefix(line, []byte("event:")); isType {
		name = bytes.TrimSpace(name)
		e.foreign = len(name) > 0 && string(name) != "message"
	}
	if len(line) > 0 {
		return
	}
	if e.foreign {
		e.data, e.foreign = e.data[:0], false
		return
	}
	text := string(bytes.TrimSpace(e.data))
	e.data = e.data[:0]
	var message envelope
	if ok := message.parse(text); ok && message.method == "" {
		e.response = text
	} else if !ok && text != "" {
		e.junk = true
	}
}
