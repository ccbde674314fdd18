package mcpwire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

// The newest protocol version of each era.
const (
	// Modern has no handshake and no sessions.
	Modern = "2026-07-28"
	// Legacy begins with initialize.
	Legacy = "2025-11-25"
)

var versions = []string{Modern, Legacy, "2025-06-18", "2025-03-26", "2024-11-05"}

// ParseProtocol reads a user's choice of auto, modern, legacy or a version, and
// returns the version to ask for. Auto, or no choice, is the empty version.
func ParseProtocol(choice string) (string, error) {
	switch choice = strings.ToLower(strings.TrimSpace(choice)); {
	case choice == "" || choice == "auto":
		return "", nil
	case choice == "modern":
		return Modern, nil
	case choice == "legacy":
		return Legacy, nil
	case slices.Contains(versions, choice):
		return choice, nil
	}
	return "", fmt.Errorf("protocol %q is not one of auto, modern, legacy, %s", choice, strings.Join(versions, ", "))
}

// Negotiate begins a session with a server whose era is pinned by version, or
// is to be found if that is empty. It returns the reply to server/discover or
// initialize. It turns to the legacy era only when the server has rejected the
// modern one, never after silence or a server failure.
func (s *Session) Negotiate(ctx context.Context, version string) (Reply, error) {
	if version != "" && version != Modern {
		return s.Begin(ctx, version)
	}
	s.version = Modern
	reply, err := s.Request(ctx, "server/discover", "", "")
	if err == nil {
		offered := reply.Result.Get("supportedVersions").Array()
		if slices.ContainsFunc(offered, func(v gjson.Result) bool { return v.Str == Modern }) {
			return reply, nil
		}
		err = errors.New("the server does not list version " + Modern)
	} else if !rejectsModern(reply, err) && s.Ended() == nil {
		return reply, fmt.Errorf("server/discover: %w", err)
	}
	if version == Modern {
		return reply, fmt.Errorf("server/discover: %w", err)
	}
	if s.process != nil {
		// Some legacy servers exit, or are stuck, when the first message is not initialize.
		s.process.stop()
		fresh, err := s.dialer.start(s.agent)
		if err != nil {
			return reply, err
		}
		s.process = fresh
	}
	return s.Begin(ctx, Legacy)
}

func rejectsModern(reply Reply, err error) bool {
	var failure *RPCError
	if errors.As(err, &failure) {
		return failure.Code != CodeHeaderMismatch && failure.Code != CodeCapability && failure.Code != CodeInternal
	}
	return slices.Contains([]int{
		http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnprocessableEntity,
	}, reply.Status)
}

// Begin begins a session in a version that the server is known to speak. In the
// modern era it sends nothing; otherwise it returns the reply to initialize,
// and the server may have chosen another legacy version.
func (s *Session) Begin(ctx context.Context, version string) (Reply, error) {
	if version == Modern {
		s.version = Modern
		return Reply{}, nil
	}
	s.version = ""
	params := fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{},"clientInfo":%s}`, version, s.appendClientInfo(nil))
	reply, err := s.Request(ctx, "initialize", "", params)
	if err != nil {
		return reply, fmt.Errorf("initialize: %w", err)
	}
	chosen := reply.Result.Get("protocolVersion").Str
	index := slices.Index(versions, chosen)
	if index < 0 || chosen == Modern {
		return reply, fmt.Errorf("%w: initialize: the server chose protocol version %q", fabric.ErrFailed, s.Quote(chosen))
	}
	s.version = versions[index]
	const initialized = "notifications/initialized"
	told, err := s.Send(ctx, Raw{Header: s.Headers(initialized, ""), Body: `{"jsonrpc":"2.0","method":"` + initialized + `"}`})
	if err == nil && told.Status >= http.StatusMultipleChoices {
		err = httpconn.StatusError(told.Status)
	}
	if err != nil {
		return reply, fmt.Errorf("%s: %w", initialized, err)
	}
	return reply, nil
}
