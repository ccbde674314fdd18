package target

// The types in this file are also blocks of a scenario file. The comments on their
// fields become the descriptions in its JSON Schema.

// TLS names the PEM files for a secure connection.
type TLS struct {
	// CA holds the certificates to trust in place of the system's.
	CA string `yaml:"ca,omitempty"`
	// Cert is the client's certificate.
	Cert string `yaml:"cert,omitempty"`
	// Key is the private key of that certificate.
	Key string `yaml:"key,omitempty"`
	// ServerName is the name to verify, where it is not the URL's host.
	ServerName string `yaml:"server_name,omitempty"`
}

// Credentials gives each agent a secret of its own, on the worker that runs it.
type Credentials struct {
	// File has a secret on each line, shared out by the agent's number.
	File string `yaml:"file,omitempty"`
	// Command prints one secret; {agent} and {number} stand for the agent.
	Command Command `yaml:"command,omitempty"`
	// Header carries Prefix and the secret. The default is a bearer token.
	Header string `yaml:"header,omitempty"`
	// Prefix goes before the secret.
	Prefix string `yaml:"prefix,omitempty"`
}

// Command is a program and its arguments. In YAML it is a list, or one string
// split as a shell would split it.
type Command []string
