// A task succeeds while Redis is down for 3 s, well within its lease. asynq logs that it
// will retry recording that. Does it? Run this with: go run .
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/hibiken/asynq"
)

// startRedis starts a server that loses no acknowledged write, and returns what ends it.
func startRedis(folder, port string) (stop func(), err error) {
	server := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", folder, "--appendonly", "yes", "--appendfsync", "always")
	if err := server.Start(); err != nil {
		return nil, err
	}
	time.Sleep(time.Second)
	return func() { _, _ = server.Process.Kill(), server.Wait() }, nil
}

func confirm(folder string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	listener.Close()
	stopRedis, err := startRedis(folder, port)
	if err != nil {
		return err
	}
	defer stopRedis()
	redis := asynq.RedisClientOpt{Addr: "127.0.0.1:" + port}
	if _, err := asynq.NewClient(redis).Enqueue(asynq.NewTask("work", nil)); err != nil {
		return err
	}
	succeeded := make(chan struct{})
	err = asynq.NewServer(redis, asynq.Config{}).Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error {
		stopRedis()
		close(succeeded)
		return nil
	}))
	if err != nil {
		return err
	}
	<-succeeded
	time.Sleep(3 * time.Second)
	stopAgain, err := startRedis(folder, port)
	if err != nil {
		return err
	}
	defer stopAgain()

	time.Sleep(20 * time.Second) // It retries every 5 s.
	active, err := asynq.NewInspector(redis).ListActiveTasks("default")
	if err != nil {
		return err
	}
	if len(active) > 0 {
		fmt.Println("REPRODUCED: 20 s after Redis came back, the finished task is still active, and so will run again")
	} else {
		fmt.Println("not reproduced: the task's success was recorded once Redis came back")
	}
	return nil
}

func main() {
	folder, err := os.MkdirTemp("", "asynq")
	if err == nil {
		err = confirm(folder)
		_ = os.RemoveAll(folder)
	}
	if err != nil {
		log.Fatal(err)
	}
}
