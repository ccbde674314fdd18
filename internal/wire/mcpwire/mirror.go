package mcpwire

import (
	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// Mirrors says, for each tool, which arguments a modern HTTP request repeats in
// headers so that a gateway can route by them.
type Mirrors map[string][]Mirror

// Mirror is an argument whose schema has x-mcp-header.
type Mirror struct {
	// Path finds the argument, in gjson's syntax.
	Path string `json:"path"`
	// Name follows Mcp-Param- in the header's name.
	Name string `json:"name"`
}

// Add takes an entry of tools/list. A name that no header can have is left out.
func (m Mirrors) Add(tool gjson.Result) {
	const deepest = 16
	var found []Mirror
	var walk func(schema gjson.Result, path string, depth int)
	walk = func(schema gjson.Result, path string, depth int) {
		for key, property := range schema.Get("properties").ForEach {
			at := path + gjson.Escape(key.Str)
			if name := property.Get("x-mcp-header").Str; httpguts.ValidHeaderFieldName(name) {
				found = append(found, Mirror{at, name})
			}
			if depth < deepest {
				walk(property, at+".", depth+1)
			}
		}
	}
	if walk(tool.Get("inputSchema"), "", 0); len(found) > 0 {
		m[tool.Get("name").Str] = found
	}
}

// appendMirrored adds the headers for a tools/call request. An argument that is absent or null has none.
func appendMirrored(out []byte, mirrors []Mirror, request []byte) []byte {
	for _, mirror := range mirrors {
		if value := gjson.GetBytes(request, "params.arguments."+mirror.Path); value.Type != gjson.JSON {
			out = appendHeader(out, "Mcp-Param-"+mirror.Name+": ", value.String())
		}
	}
	return out
}
