// Service answers CartPole's observations with a policy's actions, over HTTP:
//
//	go run ./examples/service POLICY
//	curl -d '{"values": [0, 0, 0.1, 0]}' http://127.0.0.1:8080/act
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/gymbridge/gymbridge/agent"
)

// cart has the four numbers that CartPole observes, in their order.
type cart struct {
	Position, Velocity float64
	Angle, Spin        float64
}

// push is 0 for left and 1 for right.
type push int

// actors lends each request an actor. All of them share one policy.
type actors chan *agent.TypedActor[cart, push]

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to listen on")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: service [-listen HOST:PORT] POLICY")
	}
	policy, err := agent.Load(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	idle := make(actors, runtime.GOMAXPROCS(0))
	for range cap(idle) {
		// A policy that does not match the types fails here, before any request.
		actor, err := agent.NewTypedActor[cart, push](policy, 0)
		if err != nil {
			log.Fatal(err)
		}
		idle <- actor
	}

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("serving at http://%s/act\n", listener.Addr())
	http.Handle("POST /act", http.MaxBytesHandler(idle, 1<<20))
	server := http.Server{ReadTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}

func (idle actors) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	obs, err := readCart(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	actor := <-idle
	action, err := actor.Act(obs)
	idle <- actor
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string][]push{"action": {action}}) // fails only if the client has left
}

func readCart(r *http.Request) (cart, error) {
	var request struct{ Values []float64 }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return cart{}, err
	}
	v := request.Values
	if len(v) != 4 {
		return cart{}, fmt.Errorf("the observation has %d values, but its space has 4", len(v))
	}
	return cart{Position: v[0], Velocity: v[1], Angle: v[2], Spin: v[3]}, nil
}
