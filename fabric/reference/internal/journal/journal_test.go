package journal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func load(dir string) (*Journal[string], []string, error) {
	var records []string
	j, err := Open(dir, "test", func(record string) error {
		records = append(records, record)
		return nil
	})
	return j, records, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func written(t *testing.T, records ...string) (dir, path string, text []byte) {
	dir = t.TempDir()
	j, _, err := load(dir)
	must(t, err)
	for _, record := range records {
		must(t, j.Append(record))
	}
	must(t, j.Close())
	path = filepath.Join(dir, "test.log")
	text, err = os.ReadFile(path)
	must(t, err)
	return dir, path, text
}

func TestACutAtAnyByteLosesOnlyTheTornRecord(t *testing.T) {
	records := []string{"one", "two\nlines", "three"}
	dir, path, text := written(t, records...)
	for cut := bytes.IndexByte(text, '\n') + 1; cut <= len(text); cut++ {
		must(t, os.WriteFile(path, text[:cut], 0o600))
		j, _, err := load(dir)
		must(t, err)
		must(t, errors.Join(j.Append("next"), j.Close()))
		j, got, err := load(dir)
		must(t, errors.Join(err, j.Close()))
		whole := bytes.Count(text[:cut], []byte("\n")) - 1
		if want := append(slices.Clone(records[:whole]), "next"); !slices.Equal(got, want) {
			t.Fatalf("cut at %d: got %q, want %q", cut, got, want)
		}
	}
}

func TestDamageIsNamedAndLeftAlone(t *testing.T) {
	dir, path, text := written(t, "one", "two", "three")
	for want, change := range map[string][2]string{"line 3": {"two", "twa"}, "this version": {"test 1", "test 2"}} {
		damaged := bytes.Replace(text, []byte(change[0]), []byte(change[1]), 1)
		must(t, os.WriteFile(path, damaged, 0o600))
		_, _, err := load(dir)
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || !bytes.Equal(after, damaged) {
			t.Errorf("got %v, want %s and an untouched file", err, want)
		}
	}
}

func TestRewriteReplacesEverything(t *testing.T) {
	dir, _, _ := written(t, strings.Repeat("x", minGrowth))
	j, _, err := load(dir)
	must(t, err)
	before := j.NeedsRewrite()
	must(t, errors.Join(j.Rewrite(slices.Values([]string{"kept"})), j.Append("next"), j.Close()))
	reopened, got, err := load(dir)
	must(t, errors.Join(err, reopened.Close()))
	if !before || j.NeedsRewrite() || !slices.Equal(got, []string{"kept", "next"}) {
		t.Errorf("bloated %t then %t, with %.20q", before, j.NeedsRewrite(), got)
	}
}

func TestLockKeepsASecondServerOut(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		first, err := Lock(dir)
		must(t, err)
		if _, err := Lock(dir); !errors.Is(err, ErrLocked) {
			t.Errorf("a second lock gave %v", err)
		}
		must(t, first.Close())
		second, err := Lock(dir)
		must(t, err)
		must(t, second.Close())
	})
}
