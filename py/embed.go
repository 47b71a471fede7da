// Package py carries the Python package's sources inside Go programs, so that
// an interpreter needs only gymnasium and msgpack to host envs.
package py

import "embed"

// Sources holds the modules that gymbridge runs. Which they are may change.
//
//go:embed gymbridge/_boot.py gymbridge/_protocol.py gymbridge/_wire.py gymbridge/_ray.py
//go:embed gymbridge/_spaces.py gymbridge/_atari.py gymbridge/_loader.py gymbridge/_worker.py
var Sources embed.FS
