package catalog

import (
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
)

// Backend tells where open envs run: "native" for Go envs, also on a server, or "python".
func Backend(vector envs.Vector) string {
	if bridged := Bridged(vector); bridged != nil && bridged.Versions()["go"] == "" {
		return "python"
	}
	return "native"
}

// Bridged returns the workers behind open envs, or nil if those are in this process.
func Bridged(vector envs.Vector) *bridge.Vector {
	bridged, _ := Innermost(vector).(*bridge.Vector)
	return bridged
}

// Innermost looks through what stacks a vector's frames or finds its masks.
func Innermost(vector envs.Vector) envs.Vector {
	if outer, ok := vector.(interface{ Unwrap() envs.Vector }); ok {
		return Innermost(outer.Unwrap())
	}
	return vector
}
