package estimate_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/estimate"
)

// The log has a thousand pulls of a bandit's arms at random. The policy always pulls the last arm that is allowed.
func ExampleRun() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	task := bandit()
	policy, data := task.policy(agent.Categorical, 0, 1, 2), task.write(dir, task.play(1000, 1, anyArm))

	r, err := estimate.Run(context.Background(), policy, data, estimate.Options{})
	if err != nil {
		log.Panic(err)
	}
	if r.Estimate == nil {
		fmt.Println("The log cannot tell:", r.Reason)
		return
	}
	fmt.Printf("%.0f by %s, where the log has %.0f\n", r.Estimate.Value, r.Method, r.Logged.Value)
	// Output: 8 by doubly_robust, where the log has 4
}
