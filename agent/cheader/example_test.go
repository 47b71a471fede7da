package cheader_test

import (
	"fmt"
	"log"
	"regexp"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/cheader"
)

// The header needs nothing of gymbridge: any C or C++ compiler builds it.
func ExampleMarshal() {
	policy, err := agent.Load("../testdata/v1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	header, err := cheader.Marshal(policy, cheader.Options{Prefix: "pilot"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", regexp.MustCompile(`pilot_status pilot_self_test.*;`).Find(header))
	// Output: pilot_status pilot_self_test(pilot_workspace *work);
}
