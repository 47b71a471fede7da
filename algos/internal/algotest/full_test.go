//go:build full

package algotest

import (
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestFullParityVectorsAreCurrent(t *testing.T) {
	for _, name := range []string{"parity", "parity_critics", "parity_ppo", "parity_replay"} {
		t.Run(name, func(t *testing.T) { checkCurrent(t, name) })
	}
}

func checkCurrent(t *testing.T, name string) {
	parityJSON, err := os.ReadFile("testdata/" + name + ".json")
	Must(t, err)
	script := exec.CommandContext(t.Context(), testenv.FullPython(t), "-B", "testdata/make_"+name+".py")
	script.Stderr = os.Stderr
	output, err := script.Output()
	Must(t, err)
	var stored, fresh parityFile
	Must(t, json.Unmarshal(parityJSON, &stored))
	Must(t, json.Unmarshal(output, &fresh))
	for i, c := range fresh.Cases[:min(len(fresh.Cases), len(stored.Cases))] {
		old := stored.Cases[i]
		for _, tables := range [][2]map[string][]float32{{old.Metrics, c.Metrics}, {old.Gradients, c.Gradients}, {old.Weights, c.Weights}} {
			for name, want := range tables[1] {
				checkClose(t, c.Algo+" "+c.Settings+": "+name, tables[0][name], want, 1e-6)
				tables[0][name] = want
			}
		}
	}
	if !reflect.DeepEqual(stored, fresh) {
		t.Errorf("the cases differ; run `python -B make_%s.py > %[1]s.json` in testdata", name)
	}
}
