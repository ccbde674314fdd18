package cohort

import (
	"errors"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
)

// fail stops the agents for a cause that must end the whole run.
func (in *incarnation) fail(cause error) {
	in.fatal.CompareAndSwap(nil, &FatalError{cause})
	in.stop()
}

// fullnessWatch is a recorder that ends the run once the target has no more room for it.
type fullnessWatch struct {
	agents.Recorder
	fail   func(error)
	redact func(string) string
}

func (w fullnessWatch) End(who agents.Identity, call *agents.Call) {
	w.Recorder.End(who, call)
	if full, is := errors.AsType[fabric.FullError](call.Err); is {
		w.fail(errors.New("the run was stopped before its end: " + w.redact(full.Error())))
	}
}
