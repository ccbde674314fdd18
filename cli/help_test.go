package cli

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
)

func driversWith(t *testing.T, further ...AnyDriver) *driverSet {
	t.Helper()
	drivers, err := newDriverSet(further...)
	if err != nil {
		t.Fatal(err)
	}
	return drivers
}

// commandLine finds an invocation at the start of a line, up to any shell syntax.
var commandLine = regexp.MustCompile(`(?m)^(?:\$ | +)?leasesoak ([^&|>\n]*)`)

// acceptAll wants every invocation in a text to be good usage, and counts them.
func acceptAll(t *testing.T, text string) int {
	t.Helper()
	lines := commandLine.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1)
	for _, line := range lines {
		args, err := shlex.Split(strings.NewReplacer("[", "", "]", "").Replace(line[1]))
		command, args, unknown := newRootCommand(driversWith(t)).Find(args)
		err = errors.Join(err, unknown, command.ParseFlags(args))
		if err = errors.Join(err, command.ValidateArgs(command.Flags().Args()), command.ValidateFlagGroups()); err != nil {
			t.Errorf("%s: %v", line[0], err)
		}
	}
	return len(lines)
}

func TestEveryCommandHasExamplesThatItAccepts(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		if acceptAll(t, command.Example) == 0 {
			t.Errorf("%s has no example", command.CommandPath())
		}
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(newRootCommand(driversWith(t)))
}

func TestTheManualsCommandsAreAccepted(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	fenced := regexp.MustCompile("(?s)```(?:sh|console)\n.*?```")
	found := 0
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		found += acceptAll(t, strings.Join(fenced.FindAllString(string(text), -1), "\n"))
	}
	if found < len(pages) {
		t.Errorf("only %d commands in %d pages", found, len(pages))
	}
}

func TestTheShellCompletesNamesAndValues(t *testing.T) {
	for typed, want := range map[string]string{
		"run ch": "chaos", "init post": "postgres", "hunt --flaw ex": "expiry-race", "serve --flaw h": "hollow-renew",
		"capacity --vary r": "rate", "report --format m": "markdown",
	} {
		var offered strings.Builder
		root := newRootCommand(driversWith(t))
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, strings.Fields(typed)...))
		root.SetOut(&offered)
		root.SetErr(&offered)
		if err := root.Execute(); err != nil || !strings.Contains(offered.String(), want+"\n") {
			t.Errorf("%s offers %q (%v)", typed, offered.String(), err)
		}
	}
}
