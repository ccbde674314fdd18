package reference

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/leasesoak/leasesoak/fabric/reference/internal/journal"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/memory"
)

const maxImportBytes = 512 << 20

// Operator administers a reference server's entries. Set one field.
type Operator struct {
	// URL is that of a server running on this machine.
	URL string
	// DataDir is the folder of a server that is not running.
	DataDir string
}

// Export writes the default domain's entries as a bundle in a new folder.
func (o Operator) Export(ctx context.Context, dir string) error {
	entries, err := o.do(ctx, "export", nil)
	if err != nil {
		return err
	}
	return memory.WriteBundle(dir, entries)
}

// Import adds the entries of a bundle that the server lacks: all, or none if
// the bundle was tampered with.
func (o Operator) Import(ctx context.Context, dir string) error {
	entries, err := memory.ReadBundle(dir)
	if err == nil {
		_, err = o.do(ctx, "import", entries)
	}
	return err
}

// Reindex rebuilds the search index from the record.
func (o Operator) Reindex(ctx context.Context) error {
	_, err := o.do(ctx, "reindex", nil)
	return err
}

// DropIndex loses the search index until the next [Operator.Reindex].
func (o Operator) DropIndex(ctx context.Context) error {
	_, err := o.do(ctx, "drop-index", nil)
	return err
}

func (o Operator) do(ctx context.Context, verb string, entries []memory.Entry) ([]memory.Entry, error) {
	if o.URL != "" {
		return o.post(ctx, verb, entries)
	}
	// A mistyped folder must not become an empty store.
	if _, err := os.Stat(o.DataDir); err != nil {
		return nil, err
	}
	lock, err := journal.Lock(o.DataDir)
	if errors.Is(err, journal.ErrLocked) {
		return nil, fmt.Errorf("%w: give that server's URL instead", err)
	} else if err != nil {
		return nil, err
	}
	defer lock.Close()
	store, err := memory.Open(o.DataDir)
	if err != nil {
		return nil, err
	}
	exported, err := operate(store, verb, entries)
	return exported, errors.Join(err, store.Close())
}

func operate(store *memory.Store, verb string, entries []memory.Entry) ([]memory.Entry, error) {
	switch verb {
	case "export":
		all := store.Newest(memory.DefaultDomain, "", math.MaxInt)
		slices.Reverse(all)
		return all, nil
	case "import":
		return nil, store.Import(entries)
	case "reindex":
		return nil, store.Reindex()
	case "drop-index":
		return nil, store.DropIndex()
	}
	return nil, fmt.Errorf("unknown verb %.40q", verb)
}

func (o Operator) post(ctx context.Context, verb string, entries []memory.Entry) ([]memory.Entry, error) {
	server, err := url.Parse(o.URL)
	if err != nil || server.Host == "" {
		return nil, errors.New("the URL is not of the form http://127.0.0.1:PORT/mcp")
	}
	body, err := json.Marshal(entries)
	if err != nil {
		return nil, err
	}
	endpoint := url.URL{Scheme: server.Scheme, Host: server.Host, Path: "/operator/" + verb}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		words, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return nil, fmt.Errorf("%s: HTTP %d: %q", verb, response.StatusCode, bytes.TrimSpace(words))
	}
	var exported []memory.Entry
	err = json.NewDecoder(response.Body).Decode(&exported)
	return exported, err
}

// serveOperator trades in entries, never in paths: the operator's own process
// reads and writes bundles.
func (s *Server) serveOperator(w http.ResponseWriter, r *http.Request) {
	if !onLoopback(r.RemoteAddr) || !onLoopback(r.Host) {
		http.Error(w, "the operator must use a loopback address", http.StatusForbidden)
		return
	}
	var entries []memory.Entry
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxImportBytes)).Decode(&entries)
	if err == nil {
		entries, err = operate(s.memory, r.PathValue("verb"), entries)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(entries) // An operator that has left needs no answer.
}

func onLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
