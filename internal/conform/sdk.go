package conform

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// view is what a client understood of a tool's result.
type view struct {
	Content []struct {
		Type string `json:"type"`
		Text string `json:"text"`
	} `json:"content"`
	Structured any  `json:"structuredContent"`
	IsError    bool `json:"isError"`
}

// sdkView makes one call raw and then through the official Go SDK, which must
// stay in the era and see the same answer.
func sdkView(t *trial) {
	version := t.session.Version()
	// A list of handoffs has content, and does not change by being read.
	arguments := args{"kind": "handoff", "limit": 1}
	if t.domain != "" {
		arguments["domain"] = t.domain
	}
	reply, err := t.exchange("list "+arguments.String(), func(ctx context.Context) (mcpwire.Reply, error) {
		return t.session.CallTool(ctx, "list", []byte(arguments.String()))
	})
	t.check("call.answered", err == nil, "list: %v", err)
	if t.hangUp(); t.stopped {
		return
	}
	spoken, seen, err := t.callWithSDK(version, &mcp.CallToolParams{Name: "list", Arguments: arguments})
	t.check("sdk.accepts", err == nil, "the official SDK fails where the raw client did not: %v", err)
	t.check("sdk.era", spoken == version, "the official SDK fell back from %s to %s", version, spoken)
	var raw, decoded view
	err = errors.Join(json.Unmarshal([]byte(reply.Result.Raw), &raw), json.Unmarshal(seen, &decoded))
	t.check("sdk.same-answer", err == nil && reflect.DeepEqual(raw, decoded), "the official SDK sees %s", seen)
}

// callWithSDK returns the version that the SDK settled on, and the result as it would pass it on.
func (t *trial) callWithSDK(version string, call *mcp.CallToolParams) (string, []byte, error) {
	ctx, cancel := context.WithTimeout(t.ctx, 2*t.Timeout)
	defer cancel()
	transport, free, err := t.sdkTransport(ctx)
	if err != nil {
		return "", nil, err
	}
	defer free()
	session, err := mcp.NewClient(&mcp.Implementation{Name: client.Name, Version: "1"}, nil).
		Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		return "", nil, err
	}
	defer session.Close()
	if len(t.mirrors[call.Name]) > 0 {
		// The SDK mirrors arguments only of the tools that it has listed.
		for _, err := range session.Tools(ctx, nil) {
			if err != nil {
				return "", nil, err
			}
		}
	}
	result, err := session.CallTool(ctx, call)
	if err != nil {
		return "", nil, err
	}
	seen, err := json.Marshal(result)
	return session.InitializeResult().ProtocolVersion, seen, err
}

func (t *trial) sdkTransport(ctx context.Context) (transport mcp.Transport, free func(), err error) {
	if t.overHTTP() {
		base := &http.Transport{TLSClientConfig: t.Target.TLS, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return t.Target.Dial(ctx, client, address)
		}}
		return &mcp.StreamableClientTransport{
			Endpoint: t.Target.URL(client), MaxRetries: -1, DisableStandaloneSSE: true,
			HTTPClient: &http.Client{
				Transport: withHeaders{base, t.Target.Headers}, Timeout: t.Timeout,
				// A redirect would take the credentials elsewhere.
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			},
		}, base.CloseIdleConnections, nil
	}
	fill := strings.NewReplacer("{agent}", client.Name, "{number}", strconv.Itoa(client.Number))
	var argv []string
	for _, word := range t.Target.Command {
		argv = append(argv, fill.Replace(word))
	}
	child, stdin, stdout, err := process.StartPiped(process.Command(ctx, argv))
	if err != nil {
		return nil, nil, err
	}
	return &mcp.IOTransport{Reader: stdout, Writer: stdin}, func() { child.Stop(time.Second) }, nil
}

type withHeaders struct {
	base    http.RoundTripper
	headers map[string]string
}

func (w withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, value := range w.headers {
		request.Header.Set(name, value)
	}
	// The transport unpacks an answer only if it has asked for the encoding itself.
	request.Header.Del("Accept-Encoding")
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return w.base.RoundTrip(request)
}
