package scenario

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

const planted = "hunter2$$x"

func TestTypedSecretsBecomeReferences(t *testing.T) {
	const start = "target:\n  url: http://h\n  start:\n  - ready: h:1\n    "
	for text, want := range map[string]string{
		"target: postgres://me:SECRET@h/db":                          "postgres://me:${LEASESOAK_URL_PASSWORD}@h/db",
		"target: postgres://me:a@SECRET@h/db":                        "postgres://me:${LEASESOAK_URL_PASSWORD}@h/db",
		"target: nats://SECRET@h":                                    "nats://${LEASESOAK_URL_TOKEN}@h",
		"target: https://SECRET:@h":                                  "https://${LEASESOAK_URL_TOKEN}:@h",
		"target: nats://u:other@a,nats://u:SECRET@b":                 "nats://u:${LEASESOAK_URL_PASSWORD_2}@b",
		"target: nats://u:SECRET@a,nats://u:SECRET@b":                "nats://u:${LEASESOAK_URL_PASSWORD}@b",
		"target: nats://u:SECRET@a/${LEASESOAK_URL_PASSWORD}":        "nats://u:${LEASESOAK_URL_PASSWORD_2}@a",
		"target: http://h/mcp?team=a&api_key=SECRET&b=1":             "?team=a&api_key=${LEASESOAK_URL_API_KEY}&b=1",
		"target: postgres://me@h?sslkey=/k&password=SECRET":          "me@h?sslkey=/k&password=${LEASESOAK_URL_PASSWORD}",
		"target: {headers: {authorization: Bearer SECRET}}":          "authorization: ${LEASESOAK_HEADER_AUTHORIZATION}",
		"target: {headers: {X-Api-Key: SECRET}}":                     "X-Api-Key: ${LEASESOAK_HEADER_X_API_KEY}",
		"target: {command: serve --token SECRET --stdio}":            "${LEASESOAK_ARG_TOKEN}",
		"target: {command: serve --secret-key SECRET}":               "${LEASESOAK_ARG_SECRET_KEY}",
		"target: {command: serve --pass=SECRET}":                     "${LEASESOAK_ARG_PASS}",
		"on_violation: env S3_ACCESS_KEY=SECRET upload":              "${LEASESOAK_ARG_S3_ACCESS_KEY}",
		"on_violation: env PGPASSWORD=SECRET psql":                   "PGPASSWORD=${LEASESOAK_ARG_PGPASSWORD}",
		"on_violation: psql postgres://me:SECRET@h":                  "me:${LEASESOAK_URL_PASSWORD}@h",
		start + "command: db\n    env: {DB_PASSWORD: SECRET}":        "${LEASESOAK_ENV_DB_PASSWORD}",
		"target: {url: 'postgres://h', options: {password: SECRET}}": "password: ${LEASESOAK_OPTION_PASSWORD}",
	} {
		s := parse(t, strings.ReplaceAll(text, "SECRET", planted))
		stored := string(s.YAML())
		if !strings.Contains(stored, want) || strings.Contains(stored+s.Target.String(), "hunter2") {
			t.Errorf("%s: want %s in\n%s", text, want, stored)
		}
		name := secrets.References(want)[0]
		wantError(t, s.CheckEnvironment(), "", name) // Parsing alone sets no variable.
		if redacted := s.Redactor()(s.typed[name]); redacted != "${"+name+"}" {
			t.Errorf("%s: before the export, the secret is redacted to %q", text, redacted)
		}
		equal(t, s.ExportSecrets(), nil)
		if !strings.HasSuffix(os.Getenv(name), planted) || strings.Contains(s.Redactor()("denied: "+os.Getenv(name)), "hunter2") {
			t.Errorf("%s: %s is %q, or is not redacted", text, name, os.Getenv(name))
		}
		for name := range s.typed {
			os.Unsetenv(name)
		}
	}
}

func TestWhatIsNoSecretStays(t *testing.T) {
	s := parse(t, "target:\n  url: http://h/a@b?monkey=1\n  headers: {Authorization: 'Bearer ${T}', X-Author: me}\non_violation: x --token={token} --token-file f --secret --now")
	equal(t, s.Target.URL, List{"http://h/a@b?monkey=1"})
	equal(t, s.Target.Headers, map[string]string{"Authorization": "Bearer ${T}", "X-Author": "me"})
	equal(t, s.OnViolation, Command{"x", "--token={token}", "--token-file", "f", "--secret", "--now"})
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	t.Setenv("PLANTED", planted)
	for _, text := range []string{
		"target: postgres://me:SECRET/x@h", "target: postgres://me:12/SECRET@h", "target: http://me:12#SECRET@h",
		"target: postgres://me:12?SECRET@h", "target: postgres://me:SECRET x@h", "target: http://h?token=a SECRET",
		"target: me:SECRET@h", "target: ftp://me:SECRET@h", "target: host=h password=SECRET",
		"agents: nats://me:SECRET@h", "agents: nats://me:SECRET-that-runs-on-past-forty-characters@h",
		"target:\n  url:nats://me:SECRET@h: 1",
		"target: {headers: {Authorization Bearer SECRET}}", "target: {headers: {Authorization Bearer SECRET: x}}",
		"target: {headers: 'Authorization: SECRET'}", "target: {headers: {A: *hunter2 }}", "on_violation: x 'SECRET",
		"target: {url: 'postgres://h', options: {pool: -1, password: '${PLANTED}'}}",
		"target: {url: 'postgres://h', options: {pool: -1, password: SECRET}}",
	} {
		_, err := Parse("s.yaml", []byte(strings.ReplaceAll(text, "SECRET", planted)), nil, testDrivers)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestExpand(t *testing.T) {
	t.Setenv("A", "${B}")
	t.Setenv("EMPTY", "")
	for text, want := range map[string]string{
		"x${A}y${EMPTY}": "x${B}y", "$${A}": "${A}", "$1 $A ${1} ${A:-x} $": "$1 $A ${1} ${A:-x} $", `DO $$ '{}' $$ $${"a":1}$$`: `DO $$ '{}' $$ $${"a":1}$$`,
	} {
		got, err := secrets.Expand(text)
		equal(t, []any{got, err}, []any{want, nil})
	}
	_, err := secrets.Expand("${A}${NOT_SET}${NOR_THIS}")
	wantError(t, err, "", "NOR_THIS, NOT_SET")
}

func TestDiallingNeedsFewerReferences(t *testing.T) {
	s := parse(t, "target:\n  url: http://${DIALLED}\n  start: {command: 'db ${STARTED}', ready: 'h:1'}\non_violation: x ${HOOKED}")
	wantError(t, s.Target.CheckEnvironment(), "", "needs DIALLED in")
	t.Setenv("DIALLED", "h")
	equal(t, s.Target.CheckEnvironment(), nil)
	wantError(t, s.CheckEnvironment(), "", "HOOKED, STARTED")
}

func TestRedactor(t *testing.T) {
	const secret = `p@ss w/"rd`
	t.Setenv("PLAIN", secret)
	t.Setenv("LONGER", secret+"-and-more")
	t.Setenv("DSN", "postgres://me:in%2Fside@h")
	t.Setenv("AUTH", "Bearer abcdef")
	t.Setenv("SHORT", "1")
	redact := parse(t, "on_violation: x ${PLAIN} ${LONGER} ${DSN} ${AUTH} ${SHORT} ${NOT_SET}").Redactor()
	for text, want := range map[string]string{
		secret: "${PLAIN}", url.QueryEscape(secret): "${PLAIN}", url.PathEscape(secret): "${PLAIN}", `p@ss w/\"rd`: "${PLAIN}",
		secret + "-and-more": "${LONGER}", "bad password in/side": "bad password ${DSN}", "401 for abcdef": "401 for ${AUTH}",
	} {
		equal(t, redact(text), want)
	}
}
