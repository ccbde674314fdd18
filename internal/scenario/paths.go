package scenario

import (
	"path/filepath"
	"strings"
)

// resolvePaths makes paths absolute, so that a resumed run and a worker find the
// same files. In a command, a path is a word that starts with ./ or ../, or a
// program with a slash in it.
func (d *document) resolvePaths(s *Scenario) error {
	workingDir, err := filepath.Abs(".")
	if err != nil {
		return err
	}
	resolve := func(key string, path *string) {
		if rest, home := strings.CutPrefix(*path, "~/"); home {
			*path = "${HOME}/" + rest
		}
		if *path == "" || filepath.IsAbs(*path) || strings.HasPrefix(*path, "${") || strings.HasPrefix(*path, "{") {
			return
		}
		if d.origins[key].flag == "" {
			*path = filepath.Join(filepath.Dir(d.name), *path)
		}
		if !filepath.IsAbs(*path) {
			*path = filepath.Join(workingDir, *path)
		}
	}
	t := &s.Target
	resolve("target.tls.ca", &t.TLS.CA)
	resolve("target.tls.cert", &t.TLS.Cert)
	resolve("target.tls.key", &t.TLS.Key)
	resolve("target.credentials.file", &t.Credentials.File)
	for key, command := range s.commands() {
		for i, word := range *command {
			dotted := strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../")
			// A word with a space may be a script for a shell, which only starts with a path.
			if i == 0 && strings.Contains(word, "/") || dotted && !strings.ContainsAny(word, " \n") {
				resolve(key, &(*command)[i])
			}
		}
	}
	return nil
}
