// Online measures Decide on a 64-64 network while the learner trains: its latency, its rate, and the process's memory.
// Each decision also gets its reward, 64 decisions later, and each stream ends after 100.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/online"
)

var (
	algo       = flag.String("algo", "dqn", "the learner, for Discrete actions")
	decisions  = flag.Int("decisions", 5_000_000, "how many to make")
	goroutines = flag.Int("goroutines", 1, "how many decide at once")
	bandit     = flag.Bool("bandit", false, "make each decision a stream of its own")
	out        = flag.String("out", "", "a folder to keep the run in")
)

// latencies counts the calls that took each number of tenths of a microsecond.
type latencies [100_000]int

// client is one goroutine's stream.
type client struct {
	stream string
	late   [64]struct {
		id     uint64
		reward float64
	}
	decisions int
	latencies latencies
}

func (c *client) run(l *online.Learner, n int) error {
	obs := envs.Observation{Values: make([]float64, 8)}
	for range n {
		for i := range obs.Values {
			obs.Values[i] = rand.Float64()
		}
		start := time.Now()
		d, err := l.Decide(c.stream, obs)
		c.latencies[min(int(time.Since(start)/100), len(c.latencies)-1)]++
		if err != nil {
			return err
		}
		late := &c.late[c.decisions%len(c.late)]
		if late.id != 0 {
			err = l.Reward(late.id, late.reward)
		}
		late.id, late.reward = d.ID, obs.Values[int(d.Action[0])]
		if c.decisions++; err == nil && c.decisions%100 == 0 && c.stream != "" {
			err = l.End(c.stream, obs, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// percentile is in microseconds.
func percentile(clients []client, share float64) float64 {
	left := share * float64(clients[0].decisions*len(clients))
	for tenths := range len(latencies{}) {
		for i := range clients {
			left -= float64(clients[i].latencies[tenths])
		}
		if left <= 0 {
			return float64(tenths+1) / 10
		}
	}
	return float64(len(latencies{})) / 10
}

func measure(l *online.Learner) error {
	const rounds = 10
	clients := make([]client, *goroutines)
	var elapsed time.Duration
	for range rounds {
		var group errgroup.Group
		start := time.Now()
		for i := range clients {
			if !*bandit {
				clients[i].stream = strconv.Itoa(i)
			}
			group.Go(func() error { return clients[i].run(l, *decisions/rounds/len(clients)) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		elapsed += time.Since(start)
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		stats := l.Stats()
		fmt.Printf("%9d decisions, %8d learned from: %4d MiB from the system\n", stats.Decisions, stats.Steps, (memory.Sys-memory.HeapReleased)>>20)
	}
	fmt.Printf("Decide: median %.1f µs, 99th percentile %.1f µs, 99.9th %.1f µs\n", percentile(clients, 0.5), percentile(clients, 0.99), percentile(clients, 0.999))
	stats := l.Stats()
	fmt.Printf("%.0f decisions a second, with their rewards; %d policies took over, and %d records went unlogged\n",
		float64(stats.Decisions)/elapsed.Seconds(), stats.PolicyUpdates, stats.UnloggedRecords)
	return nil
}

func run() error {
	dir, err := os.MkdirTemp("", "online")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	spec := envs.Spec{Observation: envs.Box([]float64{0}, []float64{1}, 8), Action: envs.Discrete(4)}
	l, err := online.Open(cmp.Or(*out, dir), spec, online.Config{Algo: *algo, Settings: []string{"net_arch=64,64"}})
	if err != nil {
		return err
	}
	return errors.Join(measure(l), l.Close())
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
