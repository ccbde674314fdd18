package target

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/leasesoak/leasesoak/internal/sys/units"
)

// maxFile bounds a file of certificates or credentials.
const maxFile units.Size = 256 << 20

// TLSConfig loads the PEM files. It returns nil where nothing is set.
func TLSConfig(t TLS) (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	var env expander
	config := &tls.Config{ServerName: env.one(t.ServerName)}
	ca, cert, key := env.one(t.CA), env.one(t.Cert), env.one(t.Key)
	if env.err != nil {
		return nil, env.err
	}
	if t.CA != "" {
		pem, err := readFile(ca)
		if err != nil {
			return nil, fmt.Errorf("TLS ca %s: %w", t.CA, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("TLS ca %s: holds no PEM certificate", t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, errors.New("TLS cert and key go together: give both")
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("TLS cert %s and key %s: %w", t.Cert, t.Key, withoutPath(err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxFile)+1))
	if len(data) > int(maxFile) {
		return nil, fmt.Errorf("larger than the limit of %s", maxFile)
	}
	return data, withoutPath(err)
}

// withoutPath drops the expanded path, which is the secret itself where a
// reference holds a file's content by mistake.
func withoutPath(err error) error {
	if pathErr, is := errors.AsType[*fs.PathError](err); is {
		return pathErr.Err
	}
	return err
}
