package reference

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasesoak/leasesoak/fabric/reference/internal/ledger"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/memory"
)

const (
	t0Prefix = "memory://t0/"
	// t0Entries is how many entries of each kind T0 names.
	t0Entries = 5
)

func (s *Server) addMemoryTools() {
	addTool(s, "write", "Store an entry.", requires("body").accepts("entry_type", "title", "domain", "classification"), s.write)
	addTool(s, "get", "Read one entry, with its body.", requires("id"), s.get)
	addTool(s, "list", "List entries, newest first.", requires().accepts("domain", "kind", "limit"), s.list)
	addTool(s, "search", "Rank entries by their words. The depth sections adds bodies.", requires("query").accepts("domain", "limit", "depth"), s.search)
	addTool(s, "recall", "Gather the entries from which the caller can answer a question.", requires("question").accepts("domain", "limit"), s.recall)
	addTool(s, "t0", "Read what a fresh session should know first.", requires().accepts("domain"), s.t0)
	s.mcp.AddResource(&mcp.Resource{Name: "t0", URI: t0Prefix + memory.DefaultDomain, MIMEType: "text/markdown"}, s.readT0)
	s.mcp.AddResourceTemplate(&mcp.ResourceTemplate{Name: "t0", URITemplate: t0Prefix + "{domain}", MIMEType: "text/markdown"}, s.readT0)
}

func (s *Server) write(caller ledger.Caller, args *arguments) (memory.Entry, error) {
	return s.memory.Write(memory.Entry{
		Type: args.EntryType, Title: args.Title, Body: args.Body,
		Domain: args.Domain, Classification: args.Classification, Author: caller.Name,
	})
}

func (s *Server) get(_ ledger.Caller, args *arguments) (memory.Entry, error) {
	return s.memory.Get(args.ID)
}

type hit struct {
	memory.Entry
	Summary string `json:"summary"`
}

func hits(entries []memory.Entry, withBodies bool) []hit {
	found := make([]hit, len(entries))
	for i, entry := range entries {
		if found[i] = (hit{entry, entry.Summary()}); !withBodies {
			found[i].Body = ""
		}
	}
	return found
}

func (s *Server) list(_ ledger.Caller, args *arguments) (map[string][]hit, error) {
	return map[string][]hit{"entries": hits(s.memory.Newest(args.Domain, args.Kind, args.limit()), false)}, nil
}

func (s *Server) search(_ ledger.Caller, args *arguments) (map[string][]hit, error) {
	found := s.memory.Search(args.Domain, args.Query, args.limit())
	return map[string][]hit{"hits": hits(found, args.Depth == "sections")}, nil
}

type recallAnswer struct {
	Synthesis struct {
		By string `json:"by"`
	} `json:"synthesis"`
	Citations []string `json:"citations"`
	Pack      struct {
		Pieces []hit `json:"pieces"`
	} `json:"pack"`
}

// recall leaves the synthesis owed, as a server without a model does.
func (s *Server) recall(_ ledger.Caller, args *arguments) (recallAnswer, error) {
	answer := recallAnswer{Citations: []string{}}
	answer.Synthesis.By = "owed"
	answer.Pack.Pieces = hits(s.memory.Search(args.Domain, args.Question, args.limit()), true)
	for _, piece := range answer.Pack.Pieces {
		answer.Citations = append(answer.Citations, piece.ID)
	}
	return answer, nil
}

func (s *Server) t0(_ ledger.Caller, args *arguments) (plainText, error) {
	return plainText(s.t0Text(args.Domain)), nil
}

func (s *Server) readT0(_ context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	domain, err := url.PathUnescape(strings.TrimPrefix(request.Params.URI, t0Prefix))
	if err != nil {
		return nil, mcp.ResourceNotFoundError(request.Params.URI)
	}
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: s.t0Text(domain)}}}, nil
}

func (s *Server) t0Text(domain string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "# %s\n", domain)
	for _, kind := range []string{"handoff", "decision"} {
		fmt.Fprintf(&text, "\n## Latest %ss\n\n", kind)
		for _, entry := range s.memory.Newest(domain, kind, t0Entries) {
			fmt.Fprintf(&text, "- %s %q: %s\n", entry.ID, entry.Title, entry.Summary())
		}
	}
	return text.String()
}
