package cli_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/cli"
)

// A program that ends with os.Exit(cli.Main(os.Args[1:])) is the gymbridge
// command, and also knows the envs that it has registered. This one scripts it.
func ExampleMain() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	stdout := os.Stdout
	os.Stdout = os.Stderr // the summary has timings, which differ from run to run
	status := cli.Main([]string{"train", "ppo", "CartPole-v1", "--steps", "2048", "--out", dir})
	os.Stdout = stdout

	policy, err := agent.Load(filepath.Join(dir, "policy.safetensors"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("status", status, "with a policy for", policy.Design().Env.ID)
	// Output: status 0 with a policy for CartPole-v1
}

// The status is 0 for success, 1 for a failure, 2 for a wrong call and 130 for
// an interruption. Errors go to stderr.
func ExampleMain_wrongCall() {
	fmt.Println(cli.Main([]string{"train", "ppo", "CartPole-v1", "--set", "gamma=2"}))
	// Output: 2
}
