package scenario

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

var (
	// secretOption leaves out "token" and "key", which a driver's options use for leases and tasks.
	secretOption = regexp.MustCompile(`(?i)(password|secret|api[_-]?key|(auth|access|api)[_-]?token|authorization|cookie)$`)
	// setting matches a flag or an assignment in a command, up to its value.
	setting = regexp.MustCompile(`^-{0,2}([\w.-]+)(=|$)`)

	notInName = regexp.MustCompile(`[^A-Z0-9]+`)
)

// secretNamer names the secrets that were typed into one scenario.
type secretNamer struct {
	// names maps a secret to its reference's name.
	names map[string]string
	// taken holds the names in use, and counts how many secrets have had each label.
	taken  map[string]bool
	counts map[string]int
}

// hideSecrets puts a reference in the place of each typed secret, and keeps the secrets apart.
func hideSecrets(s *Scenario, options *yaml.Node) error {
	v := secretNamer{map[string]string{}, map[string]bool{}, map[string]int{}}
	written := string(s.YAML())
	if options != nil {
		written += string(render(options))
	}
	for _, name := range secrets.References(written) {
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
	if len(v.names) > 0 {
		s.typed = secrets.Environment{}
	}
	for secret, name := range v.names {
		if strings.Contains(secret, "\x00") {
			return errors.New("a secret holds a NUL character")
		}
		s.typed[name] = secret
	}
	return nil
}

// hide returns the reference for a secret. One that already holds a reference,
// or a placeholder such as {token}, is no secret yet.
func (v secretNamer) hide(label, secret string) string {
	if secret == "" || len(secrets.References(secret)) > 0 || placeholder.MatchString(secret) {
		return secret
	}
	secret, _ = secrets.Expand(secret) // with no reference, this only undoes escapes
	base := secrets.Prefix + notInName.ReplaceAllString(strings.ToUpper(label), "_")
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

func (v secretNamer) hideInURLs(text string) string {
	return secrets.ReplaceInURLs(text, func(label, secret string) string { return v.hide("url_"+label, secret) })
}

func (v secretNamer) hideValues(label string, values map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if secrets.IsName(name) {
			values[name] = v.hide(label+name, strings.TrimRight(values[name], "\r\n"))
		}
		values[name] = v.hideInURLs(values[name])
	}
}

func (v secretNamer) hideArguments(command Command) {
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

func (v secretNamer) hideOption(key string, n *yaml.Node) {
	hidden := n.Value
	if secretOption.MatchString(key) && !isNull(n) && n.Tag != "!!bool" {
		hidden = v.hide("option_"+key, hidden)
	}
	if hidden = v.hideInURLs(hidden); hidden != n.Value {
		n.Value, n.Tag = hidden, "!!str"
	}
}
