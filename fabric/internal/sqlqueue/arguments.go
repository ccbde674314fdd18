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

// givenTo lists the parameters that a routine other than a call has from the start.
func givenTo(name string) []string {
	if name == "list" {
		return []string{"run", "lease", "lease_ms", "agent"}
	}
	return []string{"run", "lease", "lease_ms"}
}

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

// value returns one of the [routine.given] parameters as text, and nil for NULL.
func (a *arguments) value(parameter string) []byte {
	switch parameter {
	case "run":
		return []byte(a.run)
	case "agent":
		return []byte(a.agent)
	case "id":
		if a.Task.ID != "" {
			return []byte(a.Task.ID)
		}
		fallthrough
	case "key":
		return []byte(a.Task.Key.String())
	case "token":
		return unlessEmpty(a.Token)
	case "payload":
		return []byte(a.Payload)
	case "group":
		return unlessEmpty(a.Create.Group)
	case "unique":
		return unlessEmpty(a.Create.Unique)
	case "priority":
		return strconv.AppendInt(nil, int64(a.Create.Priority), 10)
	case "max":
		return strconv.AppendInt(nil, int64(max(a.claim.Max, 1)), 10)
	case "lease", "lease_ms":
		return lengthAs(parameter, a.Lease)
	case "delay", "delay_ms":
		return lengthAs(parameter, a.Create.Delay)
	case "wait", "wait_ms":
		return lengthAs(parameter, a.claim.Wait)
	}
	return nil
}

func lengthAs(parameter string, length time.Duration) []byte {
	milliseconds := driverkit.RoundUp(length, time.Millisecond).Milliseconds()
	if strings.HasSuffix(parameter, "_ms") {
		return strconv.AppendInt(nil, milliseconds, 10)
	}
	return strconv.AppendFloat(nil, float64(milliseconds)/1000, 'f', -1, 64)
}

func unlessEmpty(value string) []byte {
	if value == "" {
		return nil
	}
	return []byte(value)
}
