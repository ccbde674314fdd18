package conform

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	mask           = "***"
	shortestSecret = 4
	// shortestInEnvironment spares settings such as MAX_TOKENS=4096.
	shortestInEnvironment = 8
	longestText           = 600
	// longestRead leaves room for masks to shorten a text and still fill longestText.
	longestRead = 64 << 10
	secretWords = `token|secret|passw(?:or)?d|api[-_]?key|credential|authorization|cookie`
)

var (
	secretName = regexp.MustCompile(`(?i)` + secretWords)
	// labelledSecret finds credentials that we never had, such as the server's own.
	labelledSecret = regexp.MustCompile(`(?i)((?:` + secretWords + `)\\*"?\s*[:=]\s*\\*"?(?:bearer |basic )?|\bbearer |://[^\s/:@"]*:)[^\s"\\,&}@]+`)
)

// redactor makes a server's or a command's text fit to store and to print.
type redactor struct{ known *strings.Replacer }

func newRedactor(config Config) redactor {
	var secrets []string
	for _, value := range config.Target.Headers {
		secrets = append(secrets, value)
		secrets = append(secrets, strings.Fields(value)...)
	}
	for _, words := range append([][]string{config.Target.URLs, config.Target.Command}, config.CommandLines...) {
		for i, word := range words {
			secrets = append(secrets, urlSecrets(word)...)
			if name, value, assigns := strings.Cut(word, "="); assigns && secretName.MatchString(name) {
				secrets = append(secrets, value)
			} else if strings.HasPrefix(word, "-") && secretName.MatchString(word) && i+1 < len(words) {
				secrets = append(secrets, words[i+1])
			}
		}
	}
	for _, setting := range os.Environ() {
		if name, value, _ := strings.Cut(setting, "="); secretName.MatchString(name) && len(value) >= shortestInEnvironment {
			secrets = append(secrets, value)
		}
	}
	return redactor{maskAll(secrets)}
}

func urlSecrets(text string) []string {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" {
		return nil
	}
	var secrets []string
	if user := address.User; user != nil {
		password, has := user.Password()
		secrets = append(secrets, password, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
		if !has {
			secrets = append(secrets, user.Username())
		}
	}
	for _, values := range address.Query() {
		secrets = append(secrets, values...)
	}
	return secrets
}

// maskAll hides each secret as it is, as in a URL, and as in JSON within JSON.
func maskAll(secrets []string) *strings.Replacer {
	inJSON := func(text string) string {
		quoted, _ := json.Marshal(text) // A string always encodes.
		return string(quoted[1 : len(quoted)-1])
	}
	// The longest goes first, so that none is left in part.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			pairs = append(pairs, secret, mask, url.QueryEscape(secret), mask, inJSON(secret), mask, inJSON(inJSON(secret)), mask)
		}
	}
	return strings.NewReplacer(pairs...)
}

func (r redactor) text(text string) string {
	text = r.known.Replace(text)
	text = labelledSecret.ReplaceAllString(text[:min(len(text), longestRead)], "${1}"+mask)
	text = strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) }), " ")
	if len(text) > longestText {
		text = text[:longestText] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}
