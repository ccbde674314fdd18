package faketime

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// libraryName is the build of libfaketime that is safe with threads.
const libraryName = "libfaketimeMT.so.1"

func findLibrary() (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("it works only on Linux")
	}
	folders := []string{"/usr/lib/*-linux-*", "/usr/lib64", "/usr/lib", "/usr/local/lib"}
	if wrapper, err := exec.LookPath("faketime"); err == nil {
		folders = append(folders, filepath.Join(filepath.Dir(wrapper), "..", "lib"))
	}
	for _, folder := range folders {
		if found, _ := filepath.Glob(filepath.Join(folder, "faketime", libraryName)); len(found) > 0 {
			return found[0], nil
		}
	}
	return "", errors.New("libfaketime is not installed (on Debian: apt-get install faketime)")
}

// Check says why the clock of a command cannot be moved, as far as that shows before it
// runs. What a script starts shows only then.
func Check(argv []string) error {
	if _, err := findLibrary(); err != nil {
		return err
	}
	// env runs the first word that sets no variable.
	program := slices.IndexFunc(argv, func(word string) bool { return filepath.Base(word) != "env" && !strings.Contains(word, "=") })
	if program < 0 {
		return nil
	}
	path, err := exec.LookPath(argv[program])
	if err != nil {
		return nil // Starting it will say so.
	}
	return checkProgram(path, filepath.Base(path))
}

func checkProgram(path, name string) error {
	if _, err := buildinfo.ReadFile(path); err == nil {
		return fmt.Errorf("%s is a Go program, which reads the clock without the C library that libfaketime stands in for", name)
	}
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("%s is linked statically, so it cannot load libfaketime", name)
	}
	return nil
}

// checkRunning passes over a process that has ended, or that this user may not look into.
func checkRunning(pid int) error {
	folder := fmt.Sprint("/proc/", pid)
	program, err := os.Readlink(folder + "/exe")
	if err != nil {
		return nil
	}
	if err := checkProgram(folder+"/exe", filepath.Base(program)); err != nil {
		return err
	}
	// One that has only just been started has loaded no library at all.
	if maps, _ := os.ReadFile(folder + "/maps"); bytes.Contains(maps, []byte("/libc.so")) && !bytes.Contains(maps, []byte(libraryName)) {
		return fmt.Errorf("%s has not loaded libfaketime, so what starts it must pass LD_PRELOAD on", filepath.Base(program))
	}
	return nil
}

// usesJemalloc looks at every word that names a program, even within a script for a shell.
func usesJemalloc(argv []string) bool {
	return slices.ContainsFunc(strings.Fields(strings.Join(argv, " ")), func(word string) bool {
		path, err := exec.LookPath(word)
		if err != nil {
			return false
		}
		file, err := elf.Open(path)
		if err != nil {
			return false
		}
		defer file.Close()
		needed, _ := file.ImportedLibraries()
		return slices.ContainsFunc(needed, func(name string) bool { return strings.HasPrefix(name, "libjemalloc") })
	})
}
