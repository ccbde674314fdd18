package mcpwire

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/jsonscan"
)

// The protocol rules that every reply is checked against, as [Reply.Fault] words them.
const (
	FaultNotJSON     = "the reply is not a JSON object"
	FaultVersion     = `jsonrpc is not "2.0"`
	FaultID          = "the id is not echoed exactly"
	FaultResultError = "not exactly one of result and error"
	FaultErrorShape  = "an error lacks an integer code or a message"
	FaultResultType  = "a result lacks resultType"
	FaultStatus      = "the HTTP status does not fit the reply"
	FaultMediaType   = "the content type is neither JSON nor an event stream"
	FaultNoContent   = "a tool result lacks its content list"
	FaultStrayOutput = "the server's output has a line that answers no request"
)

// The JSON-RPC error codes that mean something to a client.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeNoMethod       = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
	CodeHeaderMismatch = -32020
	CodeCapability     = -32021
	CodeVersion        = -32022
)

// Reply is what came back for one request.
type Reply struct {
	// Request is n in the request's id, "<agent name>-<n>".
	Request uint32
	// Status is the HTTP status, or zero on stdio.
	Status int
	// Header is set under [Session.Inspect], and by [Session.Send].
	Header http.Header
	// Body is the HTTP body or the line as it came, and Message the JSON-RPC response in it.
	Body, Message string
	// Result is the response's result.
	Result gjson.Result
	// Tool is the result as [Session.CallTool] read it.
	Tool ToolResult
	// Fault is the first protocol rule that the reply broke.
	Fault   string
	Replica string
	// Waited is the time spent waiting for a shared connection.
	Waited time.Duration

	// room holds the reply's texts.
	room *[]byte
	// text is that of the first text block.
	text       string
	structured jsonscan.Value
	hasContent bool
	serverTime int64
}

// ToolResult is a tool's answer.
type ToolResult struct {
	// IsError says that the tool turned the call down or failed.
	IsError bool
	// Unchecked is structuredContent, or else the first text block, which need not be JSON.
	Unchecked string
}

// Payload returns the answer's JSON. It does not exist where there is none.
func (t ToolResult) Payload() gjson.Result {
	if !jsonscan.Valid(t.Unchecked) {
		return gjson.Result{}
	}
	return gjson.Parse(t.Unchecked)
}

// RPCError is a JSON-RPC error. It wraps [fabric.ErrFailed] where its code
// means that the request was not dispatched.
type RPCError struct {
	Code int
	// Message is safe to show, and Verbatim, the server's own text, is not.
	Message, Verbatim string
}

func (e *RPCError) Error() string { return fmt.Sprintf("JSON-RPC error %d: %s", e.Code, e.Message) }

func (e *RPCError) Unwrap() error {
	switch e.Code {
	case CodeParse, CodeInvalidRequest, CodeNoMethod, CodeHeaderMismatch, CodeCapability, CodeVersion:
		return fabric.ErrFailed
	}
	return nil
}

var (
	errNotJSONRPC = errors.New("the answer is not JSON-RPC")
	errOtherID    = errors.New("the answer carries another request's id")
	errAmbiguous  = errors.New("the answer is not JSON-RPC: it needs exactly one of result and error")
	errUnfinished = errors.New("the server wants more input to finish the call")
)

// rooms are taken only once a reply has come, so that the last one's is still in the cache.
var rooms = sync.Pool{New: func() any { return new([]byte) }}

// keptRoom is the most bytes of a room that is used again.
const keptRoom = 16 << 10

// Recycle empties a reply so that the next can use its memory. No string that came from it may be in use any more.
func (r *Reply) Recycle() {
	if r.room != nil && cap(*r.room) <= keptRoom {
		// A string that is kept by mistake then shows at once.
		clear(*r.room)
		rooms.Put(r.room)
	}
	*r = Reply{}
}

// keep copies a body into a room, and leaves enough after it for the text in it.
func (r *Reply) keep(body []byte) string {
	r.room = rooms.Get().(*[]byte)
	*r.room = append(slices.Grow((*r.room)[:0], min(2*len(body), keptRoom)), body...)
	return inPlace(*r.room)
}

// inPlace is for bytes that only [Reply.Recycle] changes.
func inPlace(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// Text returns the first text block of a tool's result.
func (r *Reply) Text() string { return r.text }

// Words returns what a tool said, for a person to read: an error's text, or a success's payload.
func (r *Reply) Words() string {
	if r.Tool.IsError {
		return cmp.Or(r.Text(), r.Tool.Payload().Raw)
	}
	return cmp.Or(r.Tool.Payload().Raw, r.Text(), r.Result.Raw)
}

func (r *Reply) fault(rule string) {
	if r.Fault == "" {
		r.Fault = rule
	}
}

// read checks Message as the response to the request with the given id. Where
// a broken rule leaves its meaning in doubt, that is an error too.
func (r *Reply) read(id []byte, modern bool, quote func(string) string) error {
	if r.room == nil {
		r.keep(nil)
	}
	message := envelope{result: result{text: (*r.room)[len(*r.room):], wantsText: true}}
	if !message.parse(r.Message) {
		r.fault(FaultNotJSON)
		return errNotJSONRPC
	}
	if message.version != "2.0" {
		r.fault(FaultVersion)
	}
	failed := message.failure != "" && message.failure != "null"
	succeeded := message.result.whole != "" && message.result.whole != jsonscan.Null
	if (message.result.whole != "") == (message.failure != "") || failed == succeeded {
		r.fault(FaultResultError)
	}
	if failed == succeeded {
		return errAmbiguous
	}
	// A server that could not read a request cannot name it.
	anonymous := failed && (message.id == "" || message.id == "null")
	if !anonymous && !sameID(message.id, id) {
		r.fault(FaultID)
		return errOtherID
	}
	if failed {
		return r.readError(message.failure, anonymous, modern, quote)
	}
	return r.readResult(&message.result, modern)
}

// sameID compares two JSON values, which may be one string escaped in two ways.
func sameID(echoed string, sent []byte) bool {
	if echoed == string(sent) {
		return true
	}
	got, want := gjson.Parse(echoed), gjson.ParseBytes(sent)
	return got.Type == gjson.String && want.Type == gjson.String && got.Str == want.Str
}

func (r *Reply) readError(object string, anonymous, modern bool, quote func(string) string) error {
	code, words := gjson.Get(object, "code"), gjson.Get(object, "message")
	if code.Type != gjson.Number || code.Num != float64(code.Int()) || words.Type != gjson.String {
		r.fault(FaultErrorShape)
	}
	text := words.String()
	// Some servers keep the code's standard message, and give the reason as data.
	if data := gjson.Get(object, "data").String(); data != "" {
		text += ": " + data
	}
	failure := &RPCError{Code: int(code.Int()), Message: quote(text), Verbatim: text}
	if anonymous && r.Status < http.StatusBadRequest && failure.Code != CodeParse && failure.Code != CodeInvalidRequest {
		r.fault(FaultID)
	}
	if r.Status != 0 && !statusFits(r.Status, failure.Code, modern) {
		r.fault(FaultStatus)
	}
	return failure
}

func statusFits(status, code int, modern bool) bool {
	switch code {
	case CodeHeaderMismatch, CodeCapability, CodeVersion:
		return !modern || status == http.StatusBadRequest
	case CodeNoMethod:
		if modern {
			return status == http.StatusNotFound
		}
		fallthrough
	case CodeParse, CodeInvalidRequest, CodeInvalidParams:
		return status < http.StatusInternalServerError
	}
	return true
}

func (r *Reply) readResult(result *result, modern bool) error {
	// The text lies after the body, unless it needed more room.
	*r.room = (*r.room)[:min(len(*r.room)+len(result.text), cap(*r.room))]
	r.Result, r.Tool.IsError = result.whole.Parsed(), result.isError
	r.text, r.structured, r.hasContent, r.serverTime = inPlace(result.text), result.structured, result.hasContent, result.serverTime
	if r.Status != 0 && r.Status != http.StatusOK {
		r.fault(FaultStatus)
	}
	if modern && result.kind == "" {
		r.fault(FaultResultType)
	}
	if modern && result.kind != "" && result.kind != "complete" {
		return errUnfinished
	}
	return nil
}

func (r *Reply) readTool() {
	if !r.hasContent {
		r.fault(FaultNoContent)
	}
	if r.Tool.Unchecked = string(r.structured); r.structured == "" || r.structured == jsonscan.Null {
		r.Tool.Unchecked = r.Text()
	}
}
