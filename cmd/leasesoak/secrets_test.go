package main

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestNoSecretIsLeftAnywhere(t *testing.T) {
	const inURL, inHeader, inEnvironment = "s3cret-in-url", "s3cret-in-header", "s3cret-in-environment"
	c := newShared(t)
	_, behind := c.serve()
	var requests atomic.Int64
	url := front(t, behind, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Query().Get("token") != inURL || r.Header.Get("Authorization") != "Bearer "+inHeader || r.Header.Get("X-Key") != inEnvironment:
			w.WriteHeader(http.StatusUnauthorized)
		case requests.Add(1)%200 == 0:
			// Careless servers quote the request in their errors.
			http.Error(w, "failed: "+r.URL.String()+" "+r.Header.Get("Authorization")+" "+r.Header.Get("X-Key"), http.StatusInternalServerError)
		default:
			return false
		}
		return true
	})
	elsewhere := &user{TB: t, dir: t.TempDir()}
	elsewhere.write("secret.yaml", "target:\n  url: "+url+"?token="+inURL+"\n  headers:\n    Authorization: Bearer "+inHeader+"\n    X-Key: ${THE_KEY}\n")
	traffic := overhear(t, "nats://soak:"+natsPassword+"@"+c.nats.address)

	// A worker must be given the secrets itself, and the run says by what names.
	c.env = append(c.env, "THE_KEY="+inEnvironment)
	ignorant := c.startWorkers(1)[0]
	c.startRun(elsewhere.path("secret.yaml"), "--out", "refused").exits(2, "LEASESOAK_")
	ignorant.Kill()
	c.env = append(c.env, "LEASESOAK_URL_TOKEN="+inURL, "LEASESOAK_HEADER_AUTHORIZATION=Bearer "+inHeader)
	worker := c.startWorkers(1)[0]
	soak := c.startRun(elsewhere.path("secret.yaml")).exits(0, "500")

	places := map[string]string{
		"the run's output": soak.stdout.String() + soak.stderr.String(), "the worker's log": worker.stderr.String(), "NATS": traffic(),
		"the export": c.start("check", "out", "--export", "-").exits(0).stdout.String(),
	}
	// That takes in the run folders, Temporal's database and NATS's store.
	err := filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			places[path] = string(data)
		}
		return err
	})
	if err != nil || !strings.Contains(places["NATS"], "${THE_KEY}") || !strings.Contains(places[c.path("temporal.db")]+places[c.path("temporal.db-wal")], c.workflowID()) {
		t.Fatalf("the search does not cover the run's traffic and history: %v", err)
	}
	for place, content := range places {
		for _, secret := range []string{inURL, inHeader, inEnvironment, natsPassword} {
			if strings.Contains(content, secret) {
				t.Errorf("%s holds %s", place, secret)
			}
		}
	}
}

// unpack writes data, and what JSON has put in base64 within it to the given depth.
// A scenario lies two deep: in a plan, in a page.
func unpack(to *bytes.Buffer, data []byte, depth int) {
	if to.Write(data); depth == 0 {
		return
	}
	for field := range bytes.SplitSeq(data, []byte(`"`)) {
		decoded, _ := base64.StdEncoding.AppendDecode(nil, field)
		unpack(to, decoded, depth-1)
	}
}

// overhear returns all that has crossed NATS, with what JSON had put in base64 decoded.
func overhear(t *testing.T, url string) func() string {
	conn, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	var mutex sync.Mutex
	var heard bytes.Buffer
	_, err = conn.Subscribe("_INBOX.>", func(message *nats.Msg) {
		mutex.Lock()
		defer mutex.Unlock()
		unpack(&heard, message.Data, 2)
	})
	if err != nil {
		t.Fatal(err)
	}
	return func() string {
		mutex.Lock()
		defer mutex.Unlock()
		return heard.String()
	}
}
