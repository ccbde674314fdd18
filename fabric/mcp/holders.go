package mcp

import (
	"context"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
)

// The agents whose holders are compared. The first comes twice, as it would
// after reconnecting; the last has the first's endpoint and, from a file, its credential.
var holderProbes = [...]fabric.Agent{
	{Name: "probe.first"}, {Name: "probe.first"}, {Name: "probe.other", Number: 1}, {Name: "probe.third"},
}

const (
	probeFirst = iota
	probeAgain
	probeOther
	probeTwin
)

// learnHolders finds out how the server tells holders apart. It compares the holder names
// that the server reports, not which calls it refuses: a server that accepts calls from
// anybody must fail the run, not be excused.
func (s *preparation) learnHolders(ctx context.Context) error {
	var holders, credentials [len(holderProbes)]string
	for i, agent := range holderProbes {
		by, err := s.open(ctx, agent)
		if err != nil {
			return err
		}
		got, err := s.takeProbe(ctx, by, wholeSeconds(s.run.Lease))
		if err == nil {
			s.finish(ctx, got)
		}
		holders[i], credentials[i] = got.view.holder, by.session.Credential()
		if by.session.Close(); err != nil {
			return err
		}
	}
	first := holders[probeFirst]
	sharedByOther, sharedByTwin := first == holders[probeOther], first == holders[probeTwin]
	sameCredential := func(i int) bool { return credentials[i] == credentials[probeFirst] }
	switch {
	case first == "":
		s.cannotTellHolders("The server does not name holders")
	case !sharedByOther && sharedByTwin && !sameCredential(probeOther) && sameCredential(probeTwin):
		s.surface.HolderByCredential = !s.surface.Tokens
		s.note("The server tells holders apart by their credentials.")
	case sharedByOther || sharedByTwin:
		s.cannotTellHolders("The server gives agents one and the same holder name")
	case first != holders[probeAgain]:
		s.profile.HolderPerClient = true
		s.note("Each session is a holder of its own, so an agent that reconnects is a new holder.")
	default:
		s.learnHolderNames(holders)
	}
	return nil
}

func (s *preparation) cannotTellHolders(why string) {
	if s.surface.Tokens {
		s.note("%s, so only the generation tells a stale holder from the current one.", why)
		return
	}
	s.profile.Guarantees.SharedHolders = true
	s.note("%s and has no fencing token, so a stale holder cannot be told from the current one: "+
		"its call is a violation only if it is accepted while nobody's lease on the task can be live.", why)
}

// learnHolderNames finds how a holder is spelled from an agent's name, such as agent:NAME.
func (s *preparation) learnHolderNames(holders [len(holderProbes)]string) {
	prefix, suffix, _ := strings.Cut(holders[probeFirst], holderProbes[probeFirst].Name)
	for i, agent := range holderProbes {
		if holders[i] != prefix+agent.Name+suffix {
			return
		}
	}
	// What is kept must hold no secret.
	if spelling := prefix + suffix; s.first.session.Quote(spelling) == spelling {
		s.surface.NamedHolders, s.surface.HolderPrefix, s.surface.HolderSuffix = true, prefix, suffix
	}
}
