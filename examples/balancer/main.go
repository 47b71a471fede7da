// Balancer is a load balancer that learns from its own traffic which backend should get each request.
// Kill it at any time: the same command goes on from what it has learned.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/online"
)

const clients, backends = 32, 4

// Request is what the balancer knows when it decides.
type Request struct {
	Kind     int `gym:"n=3"`
	Size     float32
	InFlight [backends]float32
}

// Route is its decision.
type Route struct {
	Backend int `gym:"n=4"`
}

// cost is the milliseconds that an idle backend takes over a request of each kind. The balancer is not told.
var cost = [backends][3]float64{{1, 6, 8}, {6, 1, 8}, {8, 6, 1}, {4, 4, 4}}

type balancer struct {
	learner  *online.Typed[Request, Route]
	inFlight [backends]atomic.Int32

	mu       sync.Mutex
	requests int
	total    float64 // This is the latency since the last line that was printed.
}

// serve handles one request. The backends answer at different speeds, so the rewards come out of order.
func (b *balancer) serve() error {
	request := Request{Kind: rand.IntN(3), Size: 0.5 + rand.Float32()}
	for i := range request.InFlight {
		request.InFlight[i] = float32(b.inFlight[i].Load())
	}
	d, err := b.learner.Decide("", request) // Each request is an episode of its own.
	if err != nil {
		return err
	}
	latency := b.forward(request, d.Action.Backend)
	b.count(latency)
	return b.learner.Reward(d.ID, -latency)
}

// forward stands for a real backend, which slows down under load. It returns the latency in milliseconds.
func (b *balancer) forward(request Request, backend int) float64 {
	load := b.inFlight[backend].Add(1)
	defer b.inFlight[backend].Add(-1)
	latency := cost[backend][request.Kind] * float64(request.Size) * (1 + float64(load)/clients)
	time.Sleep(time.Duration(latency * float64(time.Millisecond)))
	return latency
}

func (b *balancer) count(latency float64) {
	const every = 2000
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.requests, b.total = b.requests+1, b.total+latency; b.requests%every == 0 {
		fmt.Printf("%d requests: mean latency %.2f ms, %d steps learned\n", b.requests, b.total/every, b.learner.Stats().Steps)
		b.total = 0
	}
}

func run(dir string, requests int) error {
	learner, err := online.OpenTyped[Request, Route](dir, envs.Spec{}, online.Config{Algo: "dqn"})
	if err != nil {
		return err
	}
	b := &balancer{learner: learner}
	var group errgroup.Group
	for range clients {
		group.Go(func() (err error) {
			for i := 0; i < requests/clients && err == nil; i++ {
				err = b.serve()
			}
			return err
		})
	}
	return errors.Join(group.Wait(), learner.Close())
}

func main() {
	dir := flag.String("out", "runs/balancer", "the run folder")
	requests := flag.Int("requests", 64_000, "how many requests to serve")
	flag.Parse()
	if err := run(*dir, *requests); err != nil {
		log.Fatal(err)
	}
}
