package mcpwire

import (
	"encoding/json"

	"github.com/leasesoak/leasesoak/internal/wire/jsonscan"
)

// AppendString appends text as a JSON string.
func AppendString(out []byte, text string) []byte {
	if !jsonscan.IsPlain(text) {
		escaped, _ := json.Marshal(text) // A string always encodes.
		return append(out, escaped...)
	}
	return append(append(append(out, '"'), text...), '"')
}

// AppendKey begins a member of the open object at the end of out. The key must need no escapes.
func AppendKey(out []byte, key string) []byte {
	if out[len(out)-1] != '{' {
		out = append(out, ',')
	}
	return append(append(append(out, '"'), key...), '"', ':')
}
