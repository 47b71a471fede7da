//go:build js && wasm

// Browser acts for a policy in WebAssembly. It gives JavaScript one function,
// loadPolicy, which index.html uses to balance a pole.
package main

import (
	"syscall/js"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

func main() {
	js.Global().Set("loadPolicy", js.FuncOf(loadPolicy))
	select {} // JavaScript can call Go only while main runs.
}

// loadPolicy takes a policy file as a Uint8Array. It returns an object with the functions act and reset, or an Error.
func loadPolicy(_ js.Value, args []js.Value) any {
	file := make([]byte, args[0].Length())
	js.CopyBytesToGo(file, args[0])
	policy, err := agent.Parse(file)
	if err != nil {
		return toError(err)
	}
	actor := policy.Actor(0)
	return map[string]any{
		"act":   js.FuncOf(func(_ js.Value, args []js.Value) any { return act(actor, args[0]) }),
		"reset": js.FuncOf(func(js.Value, []js.Value) any { actor.Reset(); return nil }),
	}
}

// act takes an array of numbers. It returns the action as another, or an Error.
func act(actor *agent.Actor, numbers js.Value) any {
	obs := envs.Observation{Values: make([]float64, numbers.Length())}
	for i := range obs.Values {
		obs.Values[i] = js.Global().Call("parseFloat", numbers.Index(i)).Float() // What is no number becomes NaN, which Act refuses.
	}
	action, err := actor.Act(obs)
	if err != nil {
		return toError(err)
	}
	result := make([]any, len(action))
	for i, x := range action {
		result[i] = x
	}
	return result
}

func toError(err error) js.Value { return js.Global().Get("Error").New(err.Error()) }
