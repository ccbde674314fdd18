package httpconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

// StatusError classifies a status other than 2xx by what it proves of the request.
func StatusError(status int) error {
	words := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w: %s", fabric.ErrUnauthorized, words)
	case http.StatusTooManyRequests:
		return fmt.Errorf("%w: %s", fabric.ErrThrottled, words)
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return fmt.Errorf("%w: %s: redirects are not followed, so give the final URL", fabric.ErrFailed, words)
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
		http.StatusProxyAuthRequired, http.StatusLengthRequired, http.StatusRequestEntityTooLarge,
		http.StatusRequestURITooLong, http.StatusUnsupportedMediaType, http.StatusMisdirectedRequest,
		http.StatusRequestHeaderFieldsTooLarge:
		return fmt.Errorf("%w: %s", fabric.ErrFailed, words)
	}
	return errors.New(words)
}

// Quote makes a target's text fit for an error: one short printable line
// without the hidden secrets.
func Quote(text string, hidden []string) string {
	return phrase.ClipTo(Hide(text, hidden), longestQuote)
}

// Of a target's text, longestRead bytes are looked at and longestQuote are kept.
const longestRead, longestQuote = 16 << 10, 200

// Hide returns the start of a target's text without the hidden secrets.
func Hide(text string, hidden []string) string {
	return secrets.Masker(hidden).Replace(text[:min(len(text), longestRead)])
}

// Quoting adds the target's words to an error, if there are any.
func Quoting(err error, words string) error {
	if words == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, words)
}

func closedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// cause words a network error without the port numbers that would make each one distinct.
func cause(err error) string {
	var errno syscall.Errno
	var lookup *net.DNSError
	var operation *net.OpError
	switch {
	case errors.As(err, &lookup):
		return "the host name does not resolve"
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return "timed out"
	case errors.Is(err, net.ErrClosed), errors.Is(err, context.Canceled):
		return "interrupted"
	case closedByPeer(err):
		return "the connection was closed"
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.EADDRNOTAVAIL):
		return "this machine has no file or port left for another connection"
	case errors.As(err, &errno):
		return errno.Error()
	case errors.As(err, &operation):
		err = operation.Err
	}
	return Quote(err.Error(), nil)
}
