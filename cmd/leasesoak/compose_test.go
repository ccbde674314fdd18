package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

type composeService struct {
	Image   string
	Command []string
	Deploy  struct{ Replicas int }
	Ports   []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source string }
}

func readCompose(u *user) map[string]composeService {
	compose := testenv.Program(u, "micromamba create -p DIR -c conda-forge docker-compose, and put DIR/bin on PATH", "docker-compose")
	file, err := filepath.Abs("../../docker-compose.yml")
	if err != nil {
		u.Fatal(err)
	}
	var config struct{ Services map[string]composeService }
	if err := json.Unmarshal([]byte(u.startProgram(compose, "-f", file, "config", "--format", "json").exits(0).stdout.String()), &config); err != nil {
		u.Fatal(err)
	}
	for name, service := range config.Services {
		if _, tag, _ := strings.Cut(service.Image, ":"); service.Image != "" && !strings.Contains(tag, ".") {
			u.Errorf("%s: %s is not pinned", name, service.Image)
		}
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				u.Errorf("%s listens beyond loopback", name)
			}
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				u.Errorf("%s: %v", name, err)
			}
		}
	}
	return config.Services
}

// No engine is needed: the services' own command lines run as processes, with
// the containers' addresses replaced by loopback ones.
func TestTheComposeFilesCommandsRunASoak(t *testing.T) {
	temporal, nats := temporalCLI(t), natsServer(t)
	u := newUser(t)
	services := readCompose(u)
	temporalAt, natsAt, targetAt := testenv.FreeAddress(t), testenv.FreeAddress(t), testenv.FreeAddress(t)
	local := func(service string) []string {
		replacer := strings.NewReplacer("temporal:7233", temporalAt, "nats:4222", natsAt, "target:8080", targetAt,
			"0.0.0.0:8080", targetAt, "0.0.0.0:9464", testenv.FreeAddress(t), "0.0.0.0", "127.0.0.1", "/home/temporal", u.dir)
		var words []string
		for _, word := range services[service].Command {
			words = append(words, replacer.Replace(word))
		}
		return words
	}
	_, temporalPort, _ := net.SplitHostPort(temporalAt)
	_, natsPort, _ := net.SplitHostPort(natsAt)
	u.startServer(temporalAt, append(append([]string{temporal}, local("temporal")...), "--port", temporalPort, "--headless")...)
	u.startServer(natsAt, nats, "-a", "127.0.0.1", "-p", natsPort, "-js", "-sd", "nats")
	u.await("Temporal", func() bool {
		return u.startProgram(temporal, "operator", "namespace", "describe", "--namespace", "default", "--address", temporalAt).status() == 0
	})

	u.startServer(targetAt, append([]string{self(t)}, local("target")...)...)
	for range services["worker"].Deploy.Replicas {
		u.start(local("worker")...)
	}
	if found := u.start(append(local("run"), "--json")...).exits(0).result(); found.Run.Workers != 3 {
		t.Errorf("%+v", found.Run)
	}
}
