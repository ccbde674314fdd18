package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	applicationName  = "application_name"
	searchPath       = "search_path"
	defaultIsolation = "default_transaction_isolation"
)

var (
	// loginParameters are the settings that PgBouncer keeps for each client. It
	// turns a login with any other away, or drops the setting without a word. It
	// takes application_name too, but passes that on to clients which have none.
	loginParameters = []string{"client_encoding", "datestyle", "standard_conforming_strings", "timezone"}

	optionPattern  = regexp.MustCompile(`(?:^|\s)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)`)
	escapedPattern = regexp.MustCompile(`\\(.)`)
)

// splitSettings merges the run's settings with the URL's, and returns those to
// log in with and those to apply afterwards.
func splitSettings(ofRun, inURL map[string]string) (login, later map[string]string) {
	login, later = map[string]string{}, maps.Clone(ofRun)
	for _, option := range optionPattern.FindAllStringSubmatch(inURL["options"], -1) {
		later[strings.ToLower(strings.ReplaceAll(option[1], "-", "_"))] = escapedPattern.ReplaceAllString(option[2], "$1")
	}
	for name, value := range inURL {
		later[strings.ToLower(name)] = value
	}
	delete(later, "options")
	// What is left of the options may be for a proxy, such as the name of a tenant.
	if rest := strings.TrimSpace(optionPattern.ReplaceAllString(inURL["options"], "")); rest != "" {
		login["options"] = rest
	}
	// The URL may change any setting but those that the scenario asks for.
	for _, name := range []string{searchPath, defaultIsolation} {
		if value, set := ofRun[name]; set {
			later[name] = value
		}
	}
	for _, name := range loginParameters {
		if value, set := later[name]; set {
			login[name] = value
			delete(later, name)
		}
	}
	return login, later
}

// apply finds out whether the session is the connection's own, and if so gives
// it the settings. A pooler gives itself away by making up the process id that
// it announces at login.
func (c *connection) apply(ctx context.Context, settings map[string]string) error {
	pooled := fmt.Sprintf("pg_backend_pid() <> %d", c.PID())
	query, setLocal := "SELECT "+pooled, ""
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		value := literal(settings[name])
		query += fmt.Sprintf(", set_config(%s, %s, %s)", literal(name), value, pooled)
		if name == searchPath && settings[name] != "" {
			value = nameList(settings[name])
		}
		// It is too late for a default once the transaction has begun.
		name = strings.Replace(name, "default_transaction_", "transaction_", 1)
		// Unlike set_config, SET takes no snapshot before the user's first statement.
		setLocal += fmt.Sprintf("SET LOCAL %s = %s;", pgx.Identifier{name}.Sanitize(), value)
	}
	reply := c.ExecParams(ctx, query, nil, nil, nil, nil).Read()
	if reply.Err != nil {
		return reply.Err
	}
	if c.pooled = string(reply.Rows[0][0]) == "t"; c.pooled {
		c.setLocal = setLocal
	}
	return nil
}

func literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// nameList spells a search path for SET, which would take one literal as one name.
func nameList(path string) string {
	names := strings.Split(path, ",")
	for i, name := range names {
		name = strings.TrimSpace(name)
		if !strings.HasPrefix(name, `"`) {
			name = strings.ToLower(name)
		}
		names[i] = literal(strings.Trim(name, `"`))
	}
	return strings.Join(names, ", ")
}

// containedScript runs SQL where it cannot end the transaction, and undoes its SETs.
const containedScript = `DECLARE
	before text[] := ARRAY(SELECT name || '=' || setting FROM pg_settings WHERE source = 'session');
	changed text;
BEGIN
	EXECUTE %s;
	FOR changed IN SELECT name FROM pg_settings WHERE source = 'session' AND name || '=' || setting <> ALL (before) LOOP
		EXECUTE 'RESET ' || changed;
	END LOOP;
END`

// runScript runs the user's setup in the open transaction. Behind a pooler, what
// followed a COMMIT in it would land outside the run's schema.
func (c *connection) runScript(ctx context.Context, script string) error {
	if !c.pooled {
		return c.Exec(ctx, script).Close()
	}
	err := c.Exec(ctx, "DO "+literal(fmt.Sprintf(containedScript, literal(script)))+";"+c.setLocal).Close()
	if reported, is := errors.AsType[*pgconn.PgError](err); is && reported.Code == "0A000" {
		return fmt.Errorf("%w; behind a pooler the setup is one transaction, so leave out BEGIN and COMMIT", err)
	}
	return err
}
