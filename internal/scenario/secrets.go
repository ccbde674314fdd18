package scenario

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

// secretPrefix starts the name of each reference that stands for a typed secret.
const secretPrefix = "LEASESOAK_"

var (
	// secretOption leaves out "token" and "key", which a driver's options use for leases and tasks.
	secretOption = regexp.MustCompile(`(?i)(password|secret|api[_-]?key|(auth|access|api)[_-]?token|authorization|cookie)$`)
	// setting matches a flag or an assignment in a command, up to its value.
	setting = regexp.MustCompile(`^-{0,2}([\w.-]+)(=|$)`)

	authScheme = regexp.MustCompile(`(?i)^(bearer|basic|token) +`)
	userinfo   = regexp.MustCompile(`(` + schemePattern + `)([^/?#\s]*)@`)
	queryValue = regexp.MustCompile(`([?&])([\w.-]+)=([^&#\s]+)`)
	notInName  = regexp.MustCompile(`[^A-Z0-9]+`)
)

// replaceURLSecrets replaces the credentials in each URL within text.
func replaceURLSecrets(text string, replace func(label, secret string) string) string {
	text = userinfo.ReplaceAllStringFunc(text, func(match string) string {
		parts := userinfo.FindStringSubmatch(match)
		switch user, password, _ := strings.Cut(parts[2], ":"); {
		case password != "":
			return parts[1] + user + ":" + replace("password", password) + "@"
		case user == "" || strings.HasPrefix(parts[1], "postgres"):
			// Elsewhere a name with no password is a token.
			return match
		default:
			return parts[1] + replace("token", user) + match[len(parts[1])+len(user):]
		}
	})
	return queryValue.ReplaceAllStringFunc(text, func(match string) string {
		parts := queryValue.FindStringSubmatch(match)
		if !secrets.IsName(parts[2]) {
			return match
		}
		// A quote that closes the URL within a script is no part of the value.
		value := strings.TrimRight(parts[3], `"'`)
		return parts[1] + parts[2] + "=" + replace(parts[2], value) + parts[3][len(value):]
	})
}

// maskURLs hides the credentials in a text for people. References stay.
func maskURLs(text string) string {
	return replaceURLSecrets(text, func(_, secret string) string {
		if reference.FindString(secret) == secret {
			return secret
		}
		return secrets.Masked
	})
}

// vault names the secrets that were typed into one scenario.
type vault struct {
	// names maps a secret to its reference's name.
	names map[string]string
	// taken holds the names in use, and counts how many secrets have had each label.
	taken  map[string]bool
	counts map[string]int
}

// hideSecrets moves typed secrets to the environment, and leaves references.
func hideSecrets(s *Scenario, options *yaml.Node) error {
	v := vault{map[string]string{}, map[string]bool{}, map[string]int{}}
	written := string(s.YAML())
	if options != nil {
		written += string(render(options))
	}
	for _, name := range references(written) {
		v.taken[name] = true
	}
	for i, url := range s.Target.URL {
		s.Target.URL[i] = v.hideInURLs(url)
	}
	v.hideValues("header_", s.Target.Headers)
	for i := range s.Target.Start {
		process := &s.Target.Start[i]
		process.Ready = v.hideInURLs(process.Ready)
		v.hideValues("env_", process.Env)
	}
	for _, command := range s.commands() {
		v.hideArguments(*command)
	}
	if options != nil {
		eachScalar(options, "", v.hideOption)
	}
	for secret, name := range v.names {
		if os.Setenv(name, secret) != nil {
			return errors.New("a secret holds a NUL character")
		}
	}
	return nil
}

// hide returns the reference for a secret. One that already holds a reference,
// or a placeholder such as {token}, is no secret yet.
func (v vault) hide(label, secret string) string {
	if secret == "" || len(references(secret)) > 0 || placeholder.MatchString(secret) {
		return secret
	}
	secret, _ = Expand(secret) // with no reference, this only undoes escapes
	base := secretPrefix + notInName.ReplaceAllString(strings.ToUpper(label), "_")
	for v.names[secret] == "" {
		name := base
		if v.counts[base]++; v.counts[base] > 1 {
			name = fmt.Sprint(base, "_", v.counts[base])
		}
		if !v.taken[name] {
			v.names[secret], v.taken[name] = name, true
		}
	}
	return "${" + v.names[secret] + "}"
}

var placeholder = regexp.MustCompile(`^\{\w+\}$|\{(agent|number|dir|token)\}`)

func (v vault) hideInURLs(text string) string {
	return replaceURLSecrets(text, func(label, secret string) string { return v.hide("url_"+label, secret) })
}

func (v vault) hideValues(label string, values map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if secrets.IsName(name) {
			values[name] = v.hide(label+name, strings.TrimRight(values[name], "\r\n"))
		}
		values[name] = v.hideInURLs(values[name])
	}
}

func (v vault) hideArguments(command Command) {
	for i, word := range command {
		switch parts := setting.FindStringSubmatch(word); {
		case parts == nil || !secrets.IsFlag(parts[1]):
			command[i] = v.hideInURLs(word)
		case parts[2] == "=":
			command[i] = parts[0] + v.hide("arg_"+parts[1], word[len(parts[0]):])
		case word[0] == '-' && !strings.HasPrefix(word, "--no-") && i+1 < len(command) && !strings.HasPrefix(command[i+1], "-"):
			command[i+1] = v.hide("arg_"+parts[1], command[i+1])
		}
	}
}

func (v vault) hideOption(key string, n *yaml.Node) {
	hidden := n.Value
	if secretOption.MatchString(key) && !isNull(n) && n.Tag != "!!bool" {
		hidden = v.hide("option_"+key, hidden)
	}
	if hidden = v.hideInURLs(hidden); hidden != n.Value {
		n.Value, n.Tag = hidden, "!!str"
	}
}
