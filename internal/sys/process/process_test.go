package process

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// TestMain doubles as a parent that starts its arguments and waits to be killed.
func TestMain(m *testing.M) {
	if os.Getenv("PROCESS_TEST_PARENT") == "" {
		os.Exit(m.Run())
	}
	cmd := Command(context.Background(), os.Args[1:])
	cmd.Stdout = os.Stdout
	child, err := Start(cmd)
	if err != nil {
		panic(err)
	}
	_, _ = fmt.Scanln()
	child.Adopt()
	fmt.Println("adopted")
	_ = child.Wait()
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func startShell(t *testing.T, script string) (*Child, *os.File, *os.File) {
	t.Helper()
	child, stdin, stdout, err := StartPiped(Command(t.Context(), shell(script)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { child.Kill(); stdin.Close(); stdout.Close() })
	_ = stdout.SetReadDeadline(time.Now().Add(20 * time.Second))
	return child, stdin, stdout
}

func expectLine(t *testing.T, from io.Reader, want string) {
	t.Helper()
	if line, err := bufio.NewReader(from).ReadString('\n'); line != want+"\n" {
		t.Fatalf("read %q, %v; want %q", line, err, want)
	}
}

// expectAllGone relies on a pipe closing only when its last writer has ended.
func expectAllGone(t *testing.T, stdout io.Reader) {
	t.Helper()
	if _, err := io.ReadAll(stdout); err != nil {
		t.Fatalf("a descendant is still alive: %v", err)
	}
}

func TestDescendantsEndWhenTheParentIsKilled(t *testing.T) {
	for name, script := range map[string]string{
		"grandchild":   "sleep 60 & echo up; wait",
		"own session":  "setsid sh -c 'echo up; sleep 60' & wait",
		"another user": "exec setpriv --reuid=65534 sh -c 'echo up; sleep 60'",
	} {
		t.Run(name, func(t *testing.T) {
			if name != "grandchild" && runtime.GOOS != "linux" || name == "another user" && os.Getuid() != 0 {
				t.Skip("needs util-linux, and root to change user")
			}
			parent := exec.Command(os.Args[0], shell(script)...)
			parent.Env = append(os.Environ(), "PROCESS_TEST_PARENT=1")
			stdin, _ := parent.StdinPipe()
			stdout, _ := parent.StdoutPipe()
			if err := parent.Start(); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = parent.Process.Kill(); _ = parent.Wait() }()
			_ = stdout.(*os.File).SetReadDeadline(time.Now().Add(20 * time.Second))
			expectLine(t, stdout, "up")
			fmt.Fprintln(stdin)
			expectLine(t, stdout, "adopted")
			_ = parent.Process.Kill()
			expectAllGone(t, stdout)
		})
	}
}

func TestChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	type pipes struct{ stdin, stdout *os.File }
	started := make(chan pipes)
	for range 4 {
		go func() {
			runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
			_, stdin, stdout := startShell(t, "cat")
			started <- pipes{stdin, stdout}
		}()
		cat := <-started
		time.Sleep(20 * time.Millisecond)
		fmt.Fprintln(cat.stdin, "alive")
		expectLine(t, cat.stdout, "alive")
	}
}

func TestGroupEndsWithItsLeader(t *testing.T) {
	_, _, stdout := startShell(t, "sleep 60 &")
	expectAllGone(t, stdout)
}

func TestStopKillsWhatIgnoresIt(t *testing.T) {
	child, _, stdout := startShell(t, "trap '' TERM; echo up; sleep 60")
	expectLine(t, stdout, "up")
	child.Stop(50 * time.Millisecond)
	expectAllGone(t, stdout)
}

func TestTreeIncludesOtherSessions(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs util-linux")
	}
	testenv.Program(t, "apt-get install util-linux", "setsid")
	child, _, stdout := startShell(t, "setsid sh -c 'echo up; exec sleep 60' & wait")
	expectLine(t, stdout, "up")
	if tree := child.tree(); len(tree) != 2 || child.Memory() == 0 {
		t.Fatalf("tree %v, memory %d; want two processes with some", tree, child.Memory())
	}
	if err := child.SignalTree(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	expectAllGone(t, stdout)
}

func TestRunReportsTheTailAndNoArguments(t *testing.T) {
	var output strings.Builder
	err := Run(t.Context(), shell(`: secret; seq 2000; printf '\033[31m%s\n' "$WHY" >&2; exit 3`), []string{"WHY=disk full"}, &output)
	text := fmt.Sprint(err)
	if !strings.Contains(text, "exit status 3") || !strings.HasSuffix(text, "disk full") ||
		strings.Contains(text, "secret") || strings.ContainsAny(text, "\033\n") || len(text) > 2*tailSize {
		t.Errorf("error: %q", text)
	}
	if !strings.HasPrefix(output.String(), "1\n2\n") {
		t.Errorf("the output lacks its start")
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := Run(ctx, shell("sleep 60; true"), nil, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
}

func TestRunLeavesBackgroundWorkAlone(t *testing.T) {
	dir := t.TempDir()
	script := `(until [ -e "$DIR/go" ]; do sleep 0.1; done; echo late; touch "$DIR/done") &`
	if err := Run(t.Context(), shell(script), []string{"DIR=" + dir}, nil); err != nil {
		t.Fatal(err)
	}
	_ = os.WriteFile(dir+"/go", nil, 0o600)
	for range 400 {
		if _, err := os.Stat(dir + "/done"); err == nil {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	t.Fatal("the background job did not finish")
}

func TestRunRefusesWhatCannotStart(t *testing.T) {
	for _, argv := range [][]string{nil, {"leasesoak-no-such-program"}} {
		if err := Run(t.Context(), argv, nil, nil); err == nil || strings.Contains(err.Error(), "no command") {
			t.Errorf("%q: %v", argv, err)
		}
	}
}
