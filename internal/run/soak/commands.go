package soak

import (
	"context"
	"io"
	"time"

	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

// commandLimit bounds each of the scenario's commands.
const commandLimit = 5 * time.Minute

// command runs one of the scenario's commands.
func (s *Soak) command(written scenario.Command, logName string, env ...string) error {
	argv := make([]string, len(written))
	for i, word := range written {
		var err error
		if argv[i], err = secrets.Expand(word); err != nil {
			return err
		}
	}
	return s.logged(s.group.life, logName, func(ctx context.Context, log io.Writer) error {
		return process.Run(ctx, argv, env, log)
	})
}

// logged gives a command its time limit and a log that keeps no secret.
func (s *Soak) logged(ctx context.Context, logName string, do func(context.Context, io.Writer) error) error {
	file, err := runfolder.OpenLog(s.dir, logName)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	return do(ctx, redacting{file, s.stored.Load().Redactor()})
}

type redacting struct {
	to     io.Writer
	redact func(string) string
}

func (r redacting) Write(data []byte) (int, error) {
	_, err := io.WriteString(r.to, r.redact(string(data)))
	return len(data), err
}
