//go:build gpu

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestMain lets the tests start their own binary as the command.
func TestMain(m *testing.M) {
	if os.Getenv("GYMBRIDGE_TEST_MAIN") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func gymbridge(t *testing.T, environment []string, args ...string) (output string, status int) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(append(os.Environ(), "GYMBRIDGE_TEST_MAIN=1"), environment...)
	text, _ := cmd.CombinedOutput()
	return string(text), cmd.ProcessState.ExitCode()
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	output, status := gymbridge(t, nil, args...)
	if status != 0 {
		t.Fatalf("%v:\n%s", args, output)
	}
	return output
}

func training(dir string) []string {
	return append(strings.Fields("train dqn CartPole-v1 --device gpu --preset reference --steps 60 --checkpoint-every 20 --eval-every 38 --eval-episodes 1 "+
		"--set learning_starts=10 --set train_freq=2 --set batch_size=8 --set net_arch=8 --set buffer_size=100 --out"), dir)
}

func policyOf(t *testing.T, dir string) []byte {
	t.Helper()
	policy, err := os.ReadFile(filepath.Join(dir, "policy.safetensors"))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// failingVulkan returns the environment in which a function of Vulkan begins to fail.
func failingVulkan(t *testing.T) func(function string, after, result int) []string {
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "sh", "-c",
		`cc -shared -fPIC -DREAL="\"$(cc -print-file-name=libvulkan.so.1)\"" -o "$0/libvulkan.so.1" testdata/failing_vulkan.c`, dir)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return func(function string, after, result int) []string {
		return []string{"LD_LIBRARY_PATH=" + dir, "FAIL_IN=" + function, fmt.Sprint("FAIL_AFTER=", after), fmt.Sprint("FAIL_WITH=", result)}
	}
}

func TestGPULostAtAnyPointLeavesAGoodCheckpoint(t *testing.T) {
	fail, whole := failingVulkan(t), filepath.Join(t.TempDir(), "run")
	succeed(t, training(whole)...)
	const deviceLost = -4
	// Among these are updates, fetches of the actor, and those of the evaluation at step 38 and the checkpoint at 40.
	steps := map[string]bool{}
	for after := 26; after <= 32; after++ {
		dir := filepath.Join(t.TempDir(), "run")
		output, status := gymbridge(t, fail("vkQueueSubmit", after, deviceLost), training(dir)...)
		match := regexp.MustCompile(`the GPU was lost.*\nThe checkpoint from step (\d+) stays in .*\n.* resume `).FindStringSubmatch(output)
		if status != 1 || match == nil {
			t.Fatalf("after %d submissions, the status is %d:\n%s", after, status, output)
		}
		if strings.Contains(output, "step 38: evaluation") != (after > 28) { // its fetch is the 29th
			t.Errorf("after %d submissions, the evaluation is missing, or is of a policy that was not fetched:\n%s", after, output)
		}
		steps[match[1]] = true
		if succeed(t, "resume", dir); !bytes.Equal(policyOf(t, dir), policyOf(t, whole)) {
			t.Errorf("after %d submissions, the resumed run ends with another policy", after)
		}
	}
	if !steps["20"] || !steps["40"] {
		t.Errorf("the failures left checkpoints from %v, so none hit that of step 40", steps)
	}
}

func TestGPURunMovesToTheCPUAndBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	succeed(t, training(dir)...)
	for i, device := range []string{"cpu", "gpu"} {
		before := policyOf(t, dir)
		output := succeed(t, "resume", dir, "--device", device, "--steps", fmt.Sprint(80+20*i), "--json")
		if strings.Contains(output, `"gpu":`) != (device == "gpu") || bytes.Equal(policyOf(t, dir), before) {
			t.Errorf("on the %s:\n%s", device, output)
		}
	}
}

func TestGPUThatCannotServeGivesOneMessage(t *testing.T) {
	fail, broken := failingVulkan(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(broken, "libvulkan.so.1"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	const outOfDeviceMemory = -2
	for want, environment := range map[string][]string{
		"install its loader":            {"LD_LIBRARY_PATH=" + broken},
		"no GPU with a Vulkan driver":   {"VK_ICD_FILENAMES=" + filepath.Join(broken, "none.json"), "VK_DRIVER_FILES=" + filepath.Join(broken, "none.json")},
		"the GPU has too little memory": fail("vkAllocateMemory", 1, outOfDeviceMemory),
	} {
		output, status := gymbridge(t, environment, training(filepath.Join(t.TempDir(), "run"))...)
		if status != 1 || strings.Count(output, want) != 1 || !strings.Contains(output, "--device cpu") {
			t.Errorf("the status is %d, want 1 and %q:\n%s", status, want, output)
		}
	}
}
