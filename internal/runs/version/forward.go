// Package version forwards to the store.
package version

import "github.com/gymbridge/gymbridge/internal/store"

var String = store.Version
