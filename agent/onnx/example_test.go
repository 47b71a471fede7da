package onnx_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gymbridge/gymbridge/agent/onnx"
)

// The model needs nothing of gymbridge: any ONNX runtime acts with it.
func ExampleExport() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	if err := onnx.Export("../testdata/v1.safetensors", filepath.Join(dir, "policy.onnx")); err != nil {
		log.Fatal(err)
	}
	written, err := os.ReadDir(dir)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(written[0].Name())
	// Output: policy.onnx
}
