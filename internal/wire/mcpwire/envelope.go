package mcpwire

import "github.com/leasesoak/leasesoak/internal/wire/jsonscan"

// envelope is what a client reads of a JSON-RPC message.
type envelope struct {
	version, id, failure string
	result               result
	// method is set on the server's own requests and notifications.
	method string
}

type result struct {
	whole, structured jsonscan.Value
	// text is that of the first text block, if wantsText is set. It goes into the room that it has beforehand.
	text                []byte
	wantsText           bool
	kind                string
	hasContent, isError bool
	serverTime          int64
}

// parse reports whether the message is a JSON object.
func (e *envelope) parse(message string) bool {
	scanner := jsonscan.New(message)
	isObject := scanner.Peek() == '{'
	for key := range scanner.Members() {
		switch key {
		case "jsonrpc":
			e.version = scanner.Text()
		case "id":
			e.id = string(scanner.Value())
		case "method":
			e.method = string(scanner.Value())
		case "result":
			e.result.scan(&scanner)
		case "error":
			e.failure = string(scanner.Value())
		}
	}
	return isObject && scanner.Valid()
}

func (r *result) scan(scanner *jsonscan.Scanner) {
	*r = result{text: r.text[:0], wantsText: r.wantsText}
	from := scanner.Place()
	for key := range scanner.Members() {
		switch key {
		case "resultType":
			r.kind = scanner.Text()
		case "content":
			r.hasContent = scanner.Peek() == '['
			r.readFirstText(scanner)
		case "structuredContent":
			r.structured = scanner.Value()
		case "isError":
			stated := scanner.Value()
			r.isError = stated != "false" && stated.Parsed().Bool()
		case "_meta":
			for key := range scanner.Members() {
				if key == "leasesoak/now" {
					r.serverTime = scanner.Value().Parsed().Int()
				}
			}
		}
	}
	r.whole = scanner.Since(from)
}

// readFirstText uses the same room for each block, until one is a text block.
func (r *result) readFirstText(scanner *jsonscan.Scanner) {
	r.text = r.text[:0]
	wanted := r.wantsText
	for range scanner.Elements() {
		isText := false
		for key := range scanner.Members() {
			switch {
			case !wanted:
			case key == "type":
				isText = scanner.Text() == "text"
			case key == "text":
				r.text = scanner.AppendText(r.text[:0])
			}
		}
		if wanted = wanted && !isText; wanted {
			r.text = r.text[:0]
		}
	}
}
