// Package checkpoint forwards to the store.
package checkpoint

import "github.com/gymbridge/gymbridge/internal/store"

type (
	Manifest = store.Manifest
	File     = store.Checkpoint
)

var (
	Save = store.SaveCheckpoint
	Open = store.OpenCheckpoint
)
