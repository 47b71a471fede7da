//go:build unix

package examples_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAKilledSweepEndsAsAnUnbrokenOne(t *testing.T) {
	p := build(t)
	for _, c := range []struct{ program, algo, env, steps string }{
		{"ownenv", "dqn", "Catch-v0", "6000"},
		{"algorithm", "a2c", "CartPole-v1", "12000"},
	} {
		t.Run(c.program, func(t *testing.T) {
			whole, killed := t.TempDir(), t.TempDir()
			sweep := func(out string) []string {
				return []string{
					"sweep", "--algos", c.algo + ",ppo", "--env-ids", c.env, "--seeds", "1-3", "--steps", c.steps,
					"--checkpoint-every", "2000", "--eval-every", "0", "--set", "net_arch=32,32", "--eval-episodes", "3", "--out", out,
				}
			}
			p.run(t, c.program, sweep(whole)...)
			broken := p.killHalfWay(t, c.program, sweep(killed), filepath.Join(killed, c.algo+"-*"))
			p.run(t, c.program, sweep(killed)...)

			if log := must(os.ReadFile(filepath.Join(broken, "train.log"))); !bytes.Contains(log, []byte("Resuming at step")) {
				t.Errorf("the killed run did not resume:\n%s", log)
			}
			policies := must(filepath.Glob(filepath.Join(whole, "*", "policy.safetensors")))
			if len(policies) != 6 {
				t.Fatalf("the policies are %v", policies)
			}
			for _, policy := range policies {
				if !bytes.Equal(must(os.ReadFile(policy)), must(os.ReadFile(strings.Replace(policy, whole, killed, 1)))) {
					t.Errorf("%s differs after the kill", policy)
				}
			}
			wantCompared(t, strings.Join(p.run(t, c.program, "compare", killed, "--json"), " "), c.algo)
		})
	}
}

// killHalfWay kills a sweep and its jobs, which thus save nothing, once one of
// the runs has a checkpoint and steps to go. It returns that run.
func (p programs) killHalfWay(t *testing.T, name string, args []string, runs string) string {
	cmd := p.command(t, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	signal := func(s syscall.Signal) { _ = syscall.Kill(-cmd.Process.Pid, s) }
	defer func() { _ = cmd.Wait() }()
	defer signal(syscall.SIGKILL)
	for ; len(must(filepath.Glob(filepath.Join(runs, "result.json")))) < 3; time.Sleep(time.Millisecond) {
		signal(syscall.SIGSTOP) // so that no run ends between the look and the kill
		for _, checkpoint := range must(filepath.Glob(filepath.Join(runs, "checkpoint.safetensors"))) {
			if run := filepath.Dir(checkpoint); len(must(filepath.Glob(filepath.Join(run, "best.safetensors")))) == 0 {
				return run // it has yet to reach its only evaluation, which is at the end
			}
		}
		signal(syscall.SIGCONT)
	}
	t.Fatal("the runs ended before they could be killed")
	return ""
}

func wantCompared(t *testing.T, report, algo string) {
	var found struct {
		Envs []struct {
			Groups      []struct{ N int }
			Comparisons []struct{ A, B string }
		}
	}
	if err := json.Unmarshal([]byte(report), &found); err != nil || len(found.Envs) != 1 || len(found.Envs[0].Comparisons) != 1 {
		t.Fatalf("compare gives %s: %v", report, err)
	}
	groups, pair := found.Envs[0].Groups, found.Envs[0].Comparisons[0]
	if names := slices.Sorted(slices.Values([]string{pair.A, pair.B})); groups[0].N != 3 || groups[1].N != 3 || !slices.Equal(names, []string{algo, "ppo"}) {
		t.Errorf("compare gives %s", report)
	}
}

func TestMessagesNameTheProgram(t *testing.T) {
	p := build(t)
	self, dir := filepath.Join(string(p), "algorithm"), t.TempDir()
	train := []string{"train", "a2c", "CartPole-v1", "--steps", "1e12", "--checkpoint-every", "1000", "--out", dir}
	say := func(args ...string) string {
		cmd := p.command(t, "algorithm", args...)
		cmd.Stderr = nil
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	stock := regexp.MustCompile(`gymbridge (train|resume|sweep|compare|list)`)
	var stopped bytes.Buffer
	cmd := p.command(t, "algorithm", train...)
	cmd.Stderr = nil
	lines := bufio.NewReader(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	must(lines.ReadString('\n')) // it has begun
	_ = cmd.Process.Signal(os.Interrupt)
	must(stopped.ReadFrom(lines))
	_ = cmd.Wait()

	for _, c := range [][2]string{
		{stopped.String(), "resume"}, {say(train...), "resume"}, {say("train"), "train"}, {say("train", "--wrong"), "train --help"},
		{say("train", "--help"), "list ALGO ENV"}, {say("sweep"), "sweep"}, {say("list"), "list"},
		{say("sweep", "--algos", "a2c", "--env-ids", "CartPole-v1", "--seeds", "1", "--steps", "1", "--out", t.TempDir()), "compare"},
	} {
		if text, command := c[0], c[1]; !strings.Contains(text, self+" "+command) || stock.MatchString(text) {
			t.Errorf("want %s %s in\n%s", self, command, text)
		}
	}
}
