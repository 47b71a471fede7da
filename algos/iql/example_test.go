package iql_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

// The log mostly has the action "cheap", but "fast" pays more.
func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	data := filepath.Join(dir, "log.csv")
	if err := os.WriteFile(data, []byte("obs,action,reward\n"+strings.Repeat("0.5,cheap,1\n", 9)+"0.5,fast,2\n"), 0o644); err != nil {
		log.Panic(err)
	}

	config, err := experiment.NewConfig("iql", "", "demos="+data, "net_arch=8", "learning_rate=0.01", "threads=1")
	if err != nil {
		log.Panic(err)
	}
	result, err := experiment.Train(context.Background(), config, experiment.Options{Dir: filepath.Join(dir, "run")})
	if err != nil {
		log.Panic(err)
	}
	policy, err := agent.Load(result.PolicyPath())
	if err != nil {
		log.Panic(err)
	}
	action, err := policy.Actor(0).Act(envs.Observation{Values: []float64{0.5}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(policy.Design().Env.Action.Names[int(action[0])])
	// Output: fast
}
