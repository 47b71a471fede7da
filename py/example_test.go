package py_test

import (
	"fmt"
	"io/fs"
	"log"

	"github.com/gymbridge/gymbridge/py"
)

// The worker's modules are files of the embedded folder.
func Example() {
	info, err := fs.Stat(py.Sources, "gymbridge/_worker/host.py")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.Name())
	// Output: host.py
}
