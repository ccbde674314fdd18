package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster"
)

// serverFlags say where Temporal and NATS are.
type serverFlags struct{ access cluster.Access }

func (f *serverFlags) bind(command *cobra.Command) {
	flags, access := command.Flags(), &f.access
	flags.StringVar(&access.Temporal, "temporal", "", "a shared Temporal at `HOST:PORT`; an API key goes in "+cluster.TemporalKeyVariable)
	flags.StringVar(&access.Namespace, "namespace", "default", "the Temporal namespace's `NAME`")
	flags.StringVar(&access.TemporalTLS.CA, "temporal-ca", "", "use TLS to Temporal, trusting this PEM `FILE`")
	flags.StringVar(&access.TemporalTLS.Cert, "temporal-cert", "", "the client certificate's PEM `FILE` for Temporal")
	flags.StringVar(&access.TemporalTLS.Key, "temporal-key", "", "the client key's PEM `FILE` for Temporal")
	flags.StringVar(&access.NATS, "nats", "", "a shared NATS with JetStream at `URL`")
	flags.StringVar(&access.NATSCredentials, "nats-creds", "", "a NATS credentials `FILE`")
	flags.StringVar(&access.NATSTLS.CA, "nats-ca", "", "use TLS to NATS, trusting this PEM `FILE`")
	flags.StringVar(&access.NATSTLS.Cert, "nats-cert", "", "the client certificate's PEM `FILE` for NATS")
	flags.StringVar(&access.NATSTLS.Key, "nats-key", "", "the client key's PEM `FILE` for NATS")
}

// resolve returns the access in a form that can be stored, and used from any folder.
func (f *serverFlags) resolve() (cluster.Access, error) {
	a := f.access
	for _, path := range []*string{&a.TemporalTLS.CA, &a.TemporalTLS.Cert, &a.TemporalTLS.Key, &a.NATSCredentials, &a.NATSTLS.CA, &a.NATSTLS.Cert, &a.NATSTLS.Key} {
		if *path == "" {
			continue
		}
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return a, err
		}
	}
	if err := a.HideLogin(); err != nil {
		return a, usageError{err}
	}
	if err := a.Check(); err != nil {
		return a, usageError{err}
	}
	return a, nil
}
