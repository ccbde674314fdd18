package sqlqueue

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// ListOfIDs is the parameter that holds the ids of all a batch's tasks.
const ListOfIDs = "ids"

// featureParameters gives the feature that each parameter switches on.
var featureParameters = map[string]fabric.Features{
	"delay": fabric.FeatureDelay, "delay_ms": fabric.FeatureDelay, "group": fabric.FeatureGroup, "unique": fabric.FeatureUnique,
	"priority": fabric.FeaturePriority, "max": fabric.FeatureBatch, "wait": fabric.FeatureWait, "wait_ms": fabric.FeatureWait,
}

// IsNumber reports whether a parameter is one of those that hold a number.
func IsNumber(parameter string) bool {
	switch parameter {
	case "lease", "lease_ms", "delay", "delay_ms", "wait", "wait_ms", "priority", "max":
		return true
	}
	return false
}

// givenToAll are the parameters that every routine has from the start.
var givenToAll = []string{"run", "lease", "lease_ms"}

// givenToCall lists those that a call has besides.
func givenToCall(op fabric.Op) []string {
	switch {
	case op == fabric.OpCreate:
		return []string{"agent", "key", "payload", "delay", "delay_ms", "group", "unique", "priority"}
	case op == fabric.OpClaimNext:
		return []string{"agent", "max", "wait", "wait_ms"}
	case op.Takes(fabric.ArgToken):
		return []string{"agent", "key", "id", "token"}
	}
	return []string{"agent", "key", "id"}
}

// arguments are what a routine's parameters are made from.
type arguments struct {
	fabric.Request
	claim      fabric.ClaimOptions
	run, agent string
}

// runArguments are those that every statement may use.
func runArguments(run fabric.Run) arguments {
	return arguments{Request: fabric.Request{Lease: run.Lease}, run: run.ID}
}

func (c *client) arguments(request fabric.Request) arguments {
	request.Lease = cmp.Or(request.Lease, c.run.Lease)
	return arguments{Request: request, run: c.run.ID, agent: c.agent.Name}
}

// value returns one of the [routine.given] parameters as text, and nil for NULL. It uses the
// room, which is empty but not nil, if that is enough.
func (a *arguments) value(parameter string, room []byte) []byte {
	switch parameter {
	case "run":
		return append(room, a.run...)
	case "agent":
		return append(room, a.agent...)
	case "id":
		if a.Task.ID != "" {
			return append(room, a.Task.ID...)
		}
		fallthrough
	case "key":
		return append(room, a.Task.Key.String()...)
	case "token":
		return unlessEmpty(room, a.Token)
	case "payload":
		return append(room, a.Payload...)
	case "group":
		return unlessEmpty(room, a.Create.Group)
	case "unique":
		return unlessEmpty(room, a.Create.Unique)
	case "priority":
		return strconv.AppendInt(room, int64(a.Create.Priority), 10)
	case "max":
		return strconv.AppendInt(room, int64(max(a.claim.Max, 1)), 10)
	case "lease", "lease_ms":
		return lengthAs(room, parameter, a.Lease)
	case "delay", "delay_ms":
		return lengthAs(room, parameter, a.Create.Delay)
	case "wait", "wait_ms":
		return lengthAs(room, parameter, a.claim.Wait)
	}
	return nil
}

func lengthAs(room []byte, parameter string, length time.Duration) []byte {
	milliseconds := driverkit.RoundUp(length, time.Millisecond).Milliseconds()
	if strings.HasSuffix(parameter, "_ms") {
		return strconv.AppendInt(room, milliseconds, 10)
	}
	return strconv.AppendFloat(room, float64(milliseconds)/1000, 'f', -1, 64)
}

func unlessEmpty(room []byte, value string) []byte {
	if value == "" {
		return nil
	}
	return append(room, value...)
}
