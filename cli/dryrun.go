package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/run/forecast"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// dryRun checks the target and this machine, and says what the run would take.
func (f *startFlags) dryRun(command *cobra.Command, s *scenario.Scenario) error {
	access, err := f.serversFor(command.Context(), s)
	if err != nil {
		return err
	}
	serve, err := referenceCommand()
	if err != nil {
		return err
	}
	expected, err := forecast.Make(command.Context(), s, access, f.out, f.scenario.drivers.all, serve)
	if err != nil {
		return err
	}
	if f.output.json {
		err = json.NewEncoder(command.OutOrStdout()).Encode(expected)
	} else {
		err = printForecast(command.OutOrStdout(), expected)
	}
	if err == nil && expected.Obstacle != nil {
		return errors.New(s.Locate(expected.Obstacle.Error()))
	}
	return err
}

func printForecast(w io.Writer, f *forecast.Forecast) error {
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
	calls, disk := "as many as the target takes", fmt.Sprintf("up to %d bytes a call", forecast.BytesPerCall)
	if f.Calls > 0 {
		calls = fmt.Sprintf("about %s, %.0f a second", humanize.Comma(int64(f.Calls)), float64(f.Calls)/f.Seconds)
		disk = "up to " + humanize.Bytes(f.DiskBytes)
	}
	connections := "shared by the agents"
	if f.Connections > 0 {
		connections = strconv.Itoa(f.Connections)
	}
	lines := []string{
		fmt.Sprintf("target       %s answers, and grants leases of %v", f.Target, seconds(f.Lease)),
		fmt.Sprintf("time         %v of load, then about %v of settling", seconds(f.Seconds), seconds(f.Settling)),
		"calls        " + calls,
		fmt.Sprintf("connections  %s; workers: %d", connections, f.Workers),
		fmt.Sprintf("open files   at least %d in each worker; the limit here is %d", f.OpenFiles, f.OpenFileLimit),
		fmt.Sprintf("disk         %s; %s is free", disk, humanize.Bytes(f.DiskFree)),
	}
	for _, note := range f.Notes {
		lines = append(lines, "note         "+report.Plain(note))
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}
