package reference

import (
	"github.com/leasesoak/leasesoak/fabric/reference/internal/ledger"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/memory"
)

func (s *Server) addMemoryTools() {
	addTool(s, "write", "Store an entry.", requires("body").accepts("entry_type", "title", "domain", "classification"), s.write)
	addTool(s, "get", "Read one entry, with its body.", requires("id"), s.get)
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
