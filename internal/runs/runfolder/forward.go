// Package runfolder forwards to the store.
package runfolder

import (
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

const (
	Config, Metrics, Policy, Best, Checkpoint      = store.ConfigFile, store.MetricsFile, store.PolicyFile, store.BestFile, store.CheckpointFile
	Curve, Versions, Result, Network, NoCheckpoint = store.CurveFile, store.VersionsFile, store.ResultFile, store.NetworkFile, store.NoCheckpointFile
)

type Folder = store.Writer

var (
	Tracking, Name, Create, Open, ErrLost = store.TrackingFile, store.Name, store.Create, store.Lock, store.ErrLost
	EnvName, IsPickledEnv, Quote          = envname.Short, envname.IsPickled, usage.Quote
)

func Check(dir string) error           { return store.At(dir).Check() }
func CheckFree(dir string) error       { return store.At(dir).CheckFree() }
func CheckGoEnv(dir, env string) error { return store.At(dir).CheckGoEnv(env) }
