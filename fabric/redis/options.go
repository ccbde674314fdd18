package redis

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
)

// Options holds the user's Lua scripts, one for each call that their fabric
// has. With none, the driver uses a stream and a consumer group.
type Options struct {
	Create     Call `yaml:"create,omitempty"`
	Admit      Call `yaml:"admit,omitempty"`
	ClaimNext  Call `yaml:"claim_next,omitempty"`
	Claim      Call `yaml:"claim,omitempty"`
	Heartbeat  Call `yaml:"heartbeat,omitempty"`
	Complete   Call `yaml:"complete,omitempty"`
	Release    Call `yaml:"release,omitempty"`
	Invalidate Call `yaml:"invalidate,omitempty"`
	Get        Call `yaml:"get,omitempty"`
}

// Call is the script for one kind of call. It answers ok with true, a positive
// number, "OK" or what Returns names, and refused or empty with nil, false, 0 or
// an empty array.
type Call struct {
	Script string `yaml:"script"`
	// Keys become KEYS, each behind the run's prefix, and Args become ARGV. Both
	// may hold {key}, {payload}, {id}, {token}, {agent}, {lease}, {lease_ms} and {prefix}.
	Keys []string `yaml:"keys,omitempty"`
	Args []string `yaml:"args,omitempty"`
	// Returns names the reply, or each of its elements: id, key, token, status,
	// holder, ok for one that says yes or no, or _ to skip one.
	Returns []string `yaml:"returns,omitempty"`
}

var placeholderPattern = regexp.MustCompile(`\{\w+\}`)

// scripts returns those that were given.
func (o Options) scripts() map[fabric.Op]Call {
	scripts := map[fabric.Op]Call{
		fabric.OpCreate: o.Create, fabric.OpAdmit: o.Admit, fabric.OpClaimNext: o.ClaimNext,
		fabric.OpClaim: o.Claim, fabric.OpHeartbeat: o.Heartbeat, fabric.OpComplete: o.Complete,
		fabric.OpRelease: o.Release, fabric.OpInvalidate: o.Invalidate, fabric.OpGet: o.Get,
	}
	maps.DeleteFunc(scripts, func(_ fabric.Op, s Call) bool {
		return len(s.Script)+len(s.Keys)+len(s.Args)+len(s.Returns) == 0
	})
	return scripts
}

// Validate says what is wrong with the options.
func (o Options) Validate() error {
	scripts := o.scripts()
	if len(scripts) > 0 && (o.Create.Script == "" || o.ClaimNext.Script == "" || o.Complete.Script == "") {
		return errors.New("scripts of your own need at least create, claim_next and complete")
	}
	for _, op := range slices.Sorted(maps.Keys(scripts)) {
		if err := scripts[op].validate(op, o.ClaimNext.returns("token")); err != nil {
			return fmt.Errorf("%v: %w", op, err)
		}
	}
	return nil
}

func (s Call) returns(name string) bool { return slices.Contains(s.Returns, name) }

func (s Call) validate(op fabric.Op, tokens bool) error {
	switch {
	case strings.TrimSpace(s.Script) == "":
		return errors.New("script is missing")
	case op == fabric.OpClaimNext && !s.returns("key"):
		return errors.New("returns must name the key that create stored")
	case op == fabric.OpGet && !s.returns("status"):
		return errors.New("returns must name the status")
	case op == fabric.OpClaim && s.returns("token") != tokens:
		return errors.New("claim and claim_next must both return a token, or neither")
	}
	returnable := []string{"id", "key", "token", "status", "holder", "ok", "_"}
	for _, name := range s.Returns {
		if !slices.Contains(returnable, name) {
			return fmt.Errorf("returns: %q is not one of %s", name, strings.Join(returnable, ", "))
		}
	}
	known := placeholdersOf(op, tokens)
	for _, text := range slices.Concat(s.Keys, s.Args) {
		for _, placeholder := range placeholderPattern.FindAllString(text, -1) {
			if !slices.Contains(known, placeholder) {
				return fmt.Errorf("there is no %s here; use %s", placeholder, strings.Join(known, ", "))
			}
		}
	}
	return nil
}

func placeholdersOf(op fabric.Op, tokens bool) []string {
	known := []string{"{agent}", "{lease}", "{lease_ms}", "{prefix}"}
	if op.Takes(fabric.ArgToken) && tokens {
		known = append(known, "{token}")
	}
	switch {
	case op == fabric.OpCreate:
		return append(known, "{key}", "{payload}")
	case op.Takes(fabric.ArgTask):
		return append(known, "{key}", "{id}")
	}
	return known
}
