// Service answers observations with a policy's actions, over HTTP:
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
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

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
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("serving at http://%s/act\n", listener.Addr())
	http.Handle("POST /act", http.MaxBytesHandler(act(policy), 1<<20))
	server := http.Server{ReadTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}

// act shares the policy among all requests, and lends each an actor.
func act(policy *agent.Policy) http.HandlerFunc {
	actors := sync.Pool{New: func() any { return policy.Actor(0) }}
	return func(w http.ResponseWriter, r *http.Request) {
		var obs envs.Observation
		if err := json.NewDecoder(r.Body).Decode(&obs); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		actor := actors.Get().(*agent.Actor)
		defer actors.Put(actor)
		action, err := actor.Act(obs)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"action": action}) // fails only if the client has left
	}
}
