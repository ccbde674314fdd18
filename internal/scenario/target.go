package scenario

import (
	"errors"
	"fmt"
	"iter"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

// defaultDriver talks to the reference server, to http(s) URLs and to a bare command.
const defaultDriver = "mcp"

// IsReference says whether the target is the built-in server.
func (t Target) IsReference() bool {
	return len(t.URL) == 0 && len(t.Command) == 0 && (t.Driver == "" || t.Driver == defaultDriver)
}

func (t Target) hasProcesses() bool { return t.IsReference() || t.IsLibrary() || len(t.Start) > 0 }

// String names the target for people. It leaves out a command's arguments and a
// URL's credentials.
func (t Target) String() string {
	switch {
	case len(t.URL) > 1:
		return fmt.Sprintf("%s and %d more", secrets.MaskURLs(t.URL[0]), len(t.URL)-1)
	case len(t.URL) == 1:
		return secrets.MaskURLs(t.URL[0])
	case len(t.Command) > 0:
		return "the command " + filepath.Base(t.Command[0])
	case t.IsLibrary():
		return "the library's consumers"
	case !t.IsReference():
		return "the " + t.Driver + " driver's target"
	case len(t.Reference.Flaws) > 0:
		return "the reference server with " + strings.Join(t.Reference.Flaws, ", ")
	}
	return "the reference server"
}

// RunsCommands says whether a worker would run a command for the scenario.
func (s *Scenario) RunsCommands() bool {
	t := s.Target
	// A target with no URL is reached through commands, even if its options name them.
	return t.IsLibrary() || len(t.Command) > 0 || len(t.Credentials.Command) > 0 || len(t.URL) == 0 && !t.IsReference()
}

// commands yields each place for a command, with its key.
func (s *Scenario) commands() iter.Seq2[string, *Command] {
	return func(yield func(string, *Command) bool) {
		more := yield("target.command", &s.Target.Command) &&
			yield("target.credentials.command", &s.Target.Credentials.Command) &&
			yield("target.leader", &s.Target.Leader) &&
			yield("on_violation", &s.OnViolation)
		for i := range s.Target.Start {
			key, process := join("target.start", i), &s.Target.Start[i]
			more = more && yield(key+".setup", &process.Setup) && yield(key+".command", &process.Command)
		}
		for i := range s.Faults {
			key, fault := join("faults", i), &s.Faults[i]
			more = more && yield(key+".inject", &fault.Inject) && yield(key+".heal", &fault.Heal) && yield(key+".leader", &fault.Leader)
		}
		for i := range s.Settle.Commands {
			more = more && yield(join("settle.commands", i), &s.Settle.Commands[i])
		}
	}
}

const schemePattern = `[A-Za-z][A-Za-z0-9+.-]*://`

var (
	leadingScheme = regexp.MustCompile(`^` + schemePattern)
	nextURL       = regexp.MustCompile(`\s*,\s*(` + schemePattern + `)`)
)

// splitURLs takes "URL,URL" as two, and writes each scheme in lower case.
func splitURLs(written List) List {
	var urls List
	for _, text := range written {
		for one := range strings.SplitSeq(nextURL.ReplaceAllString(text, "\x00$1"), "\x00") {
			urls = append(urls, leadingScheme.ReplaceAllStringFunc(strings.TrimSpace(one), strings.ToLower))
		}
	}
	return urls
}

func isHTTP(scheme string) bool { return scheme == "http" || scheme == "https" }

// schemeOf checks a URL, which its errors never quote. The scheme is empty
// where a reference that is not set hides it.
func schemeOf(text string, env secrets.Environment) (string, error) {
	if strings.HasPrefix(text, "${") {
		expanded, err := env.Expand(text)
		if err != nil {
			return "", nil
		}
		text = expanded
	}
	if !leadingScheme.MatchString(text) {
		return "", errors.New("expected a URL with its scheme, such as http://127.0.0.1:8080/mcp")
	}
	parsed, err := url.Parse(secrets.Reference.ReplaceAllString(text, "0"))
	switch {
	case err != nil, strings.ContainsFunc(text, unicode.IsSpace), hasCutPassword(parsed):
		return "", errors.New("not a valid URL: check its host and port, and percent-encode any / ? # % or space in a password")
	case isHTTP(parsed.Scheme) && parsed.Host == "":
		return "", errors.New("the URL has no host")
	}
	return parsed.Scheme, nil
}

// hasCutPassword says whether a /, ? or # in a password has ended the host
// early, so that the rest of it would be stored as part of the URL.
func hasCutPassword(u *url.URL) bool {
	queryKey, _, _ := strings.Cut(u.RawQuery, "=")
	return u.User == nil && strings.Contains(u.Host, ":") &&
		(strings.Contains(queryKey+u.Fragment, "@") || !isHTTP(u.Scheme) && strings.Contains(u.Path, "@"))
}
