package secrets

import (
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	for _, c := range []struct {
		names      string
		name, flag bool
	}{
		{"password PGPASSWORD pass requirepass passphrase db-pwd jwt token secret-key access_key AWS_SECRET_ACCESS_KEY apikey", true, true},
		{"key tls-key auth sig credentials bypass", true, false},
		{"token-file MAX_TOKENS sslkey monkey author user", false, false},
	} {
		for name := range strings.FieldsSeq(c.names) {
			if IsName(name) != c.name || IsFlag(name) != c.flag {
				t.Errorf("%s: a secret's name: %v; a secret's flag: %v", name, IsName(name), IsFlag(name))
			}
		}
	}
}

func TestNoPartOrSpellingOfASecretIsLeft(t *testing.T) {
	masker := Masker([]string{"hunt", "hunter2", `Bearer a"b/c<d`, "abc"})
	for text, want := range map[string]string{
		"bad hunter2":       "bad ***",
		`token a"b/c<d`:     "token ***",
		`?t=a%22b%2Fc%3Cd`:  "?t=***",
		`"a\"b/c\u003cd"`:   `"***"`,
		`a\\\"b/c\\u003cd`:  "***",
		`a\"b\/c\u003cd`:    "***",
		`a\u0022b/c\u003Cd`: "***",
		"abc is too short":  "abc is too short",
	} {
		if got := masker.Replace(text); got != want {
			t.Errorf("%s reads %s, want %s", text, got, want)
		}
	}
}
