package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// The reports' names in a run folder.
const (
	JUnitFile = "junit.xml"
	HTMLFile  = "report.html"
)

// Save writes result.json, junit.xml and report.html into dir. A reader sees
// each file whole, old or new, and one that fails does not hold back the others.
func Save(dir string, r *result.Result) error {
	return errors.Join(
		replace(filepath.Join(dir, result.FileName), r.Write),
		replace(filepath.Join(dir, JUnitFile), func(w io.Writer) error { return JUnit(w, r) }),
		replace(filepath.Join(dir, HTMLFile), func(w io.Writer) error { return HTML(w, r) }),
	)
}

func replace(path string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.Write(path, content.Bytes())
}
