package conform

import (
	"encoding/base64"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/leasesoak/leasesoak/internal/sys/phrase"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

const (
	// shortestInEnvironment spares settings such as MAX_TOKENS=4096.
	shortestInEnvironment = 8
	longestText           = 600
	// longestRead leaves room for masks to shorten a text and still fill longestText.
	longestRead = 64 << 10
	secretWords = `token|secret|passw(?:or)?d|api[-_]?key|credential|authorization|cookie`
)

var (
	secretWord = regexp.MustCompile(`(?i)` + secretWords)
	// labelledSecret finds credentials that we never had, such as the server's own.
	labelledSecret = regexp.MustCompile(`(?i)((?:` + secretWords + `)\\*"?\s*[:=]\s*\\*"?(?:bearer |basic )?|\bbearer |://[^\s/:@"]*:)[^\s"\\,&}@]+`)
)

// mayBeSecret errs toward yes, since a mask too many costs nothing here. PWD is a folder.
func mayBeSecret(name string) bool {
	return secretWord.MatchString(name) || secrets.IsName(name) && name != "PWD"
}

// redactor makes a server's or a command's text fit to store and to print.
type redactor struct{ known *strings.Replacer }

func newRedactor(config Config) redactor {
	var known []string
	for _, value := range config.Target.Headers {
		known = append(known, value)
	}
	for _, words := range append([][]string{config.Target.URLs, config.Target.Command}, config.CommandLines...) {
		for i, word := range words {
			known = append(known, urlSecrets(word)...)
			if name, value, assigns := strings.Cut(word, "="); assigns && mayBeSecret(name) {
				known = append(known, value)
			} else if strings.HasPrefix(word, "-") && mayBeSecret(word) && i+1 < len(words) {
				known = append(known, words[i+1])
			}
		}
	}
	for _, setting := range os.Environ() {
		if name, value, _ := strings.Cut(setting, "="); mayBeSecret(name) && len(value) >= shortestInEnvironment {
			known = append(known, value)
		}
	}
	return redactor{secrets.Masker(known)}
}

func urlSecrets(text string) []string {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" {
		return nil
	}
	var known []string
	if user := address.User; user != nil {
		password, has := user.Password()
		known = append(known, password, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
		if !has {
			known = append(known, user.Username())
		}
	}
	for _, values := range address.Query() {
		known = append(known, values...)
	}
	return known
}

func (r redactor) text(text string) string {
	text = r.known.Replace(text)
	text = labelledSecret.ReplaceAllString(text[:min(len(text), longestRead)], "${1}"+secrets.Masked)
	return phrase.ClipTo(text, longestText)
}
