package main

import (
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/envtest"
)

func TestCatchKeepsTheContract(t *testing.T) {
	envtest.Check(t, newCatch, envs.Args{"size": 5})
}
