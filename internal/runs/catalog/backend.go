package catalog

import "github.com/gymbridge/gymbridge/envs"

// workers is what a bridge.Vector tells of the processes behind it.
type workers interface {
	Versions() map[string]string
}

// Backend tells where open envs run: "native" for Go envs, also on a server, or "python".
func Backend(vector envs.Vector) string {
	if bridged, ok := Innermost(vector).(workers); ok && bridged.Versions()["go"] == "" {
		return "python"
	}
	return "native"
}

// Innermost looks through what stacks a vector's frames or finds its masks.
func Innermost(vector envs.Vector) envs.Vector {
	if outer, ok := vector.(interface{ Unwrap() envs.Vector }); ok {
		return Innermost(outer.Unwrap())
	}
	return vector
}
