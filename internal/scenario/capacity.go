package scenario

import (
	"errors"
	"fmt"
	"math"

	"github.com/leasesoak/leasesoak/internal/sys/spelling"
)

// What a capacity search can vary.
const (
	VaryAgents = "agents"
	VaryRate   = "rate"
)

// Capacity shapes the search of the capacity command.
type Capacity struct {
	// Vary is "agents", the default, or "rate".
	Vary string `yaml:"vary,omitempty"`
	// Goal asks whether the target takes so many agents, or tasks a second.
	Goal float64 `yaml:"goal,omitempty"`
	// Max is the highest load to try. Zero goes on until a step does not hold.
	Max float64 `yaml:"max,omitempty"`
	// Precision is how wide the interval may be, as a share of the load. Zero is 0.05.
	Precision float64 `yaml:"precision,omitempty"`
	// Confirm is how many trials must agree at each end of the interval. Zero is 2.
	Confirm int `yaml:"confirm,omitempty"`
	// Within is how long the search may take. It then answers with the bracket that it has.
	// Zero is 3 minutes, or longer with a long lease or duration, and no limit beside a precision or confirm.
	Within Span `yaml:"within,omitempty"`
}

const (
	// LeastCapacityRate is the lowest task rate that a search tries.
	LeastCapacityRate = 0.1
	finestPrecision   = 0.01
	maxConfirm        = 10
)

// Varied returns [VaryAgents] or [VaryRate].
func (c Capacity) Varied() string {
	if spelling.Fold(c.Vary) == VaryRate {
		return VaryRate
	}
	return VaryAgents
}

// Validate says what is wrong with the settings.
func (c Capacity) Validate() error {
	if c.Vary != "" {
		if _, err := spelling.Choose("vary", c.Vary, []string{VaryAgents, VaryRate}); err != nil {
			return err
		}
	}
	switch {
	case c.Precision != 0 && (c.Precision < finestPrecision || c.Precision > 1):
		return fmt.Errorf("precision is a share of the load from %v to 1, such as 0.05", finestPrecision)
	case c.Confirm < 0 || c.Confirm > maxConfirm:
		return fmt.Errorf("confirm is from 1 to %d trials", maxConfirm)
	case c.Max > 0 && c.Goal > c.Max:
		return errors.New("the goal is above max, so it would never be tried")
	}
	if err := c.checkLoad("goal", c.Goal); err != nil {
		return err
	}
	return c.checkLoad("max", c.Max)
}

func (c Capacity) checkLoad(key string, load float64) error {
	switch rate := c.Varied() == VaryRate; {
	case load == 0:
	case rate && !(load >= LeastCapacityRate && load <= maxRate):
		return fmt.Errorf("%s is from %v to %.0f tasks a second", key, LeastCapacityRate, maxRate)
	case !rate && (load < 1 || load > MaxAgents || load != math.Trunc(load)):
		return fmt.Errorf("%s is a whole number of agents from 1 to %d", key, MaxAgents)
	}
	return nil
}
