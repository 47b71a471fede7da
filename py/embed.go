// Package py carries the Python package's sources inside Go programs, so that
// an interpreter needs only gymnasium and msgpack to host envs.
package py

import "embed"

// Sources holds the modules that gymbridge runs. Which they are may change.
//
//go:embed gymbridge/_worker/*.py gymbridge/_network/*.py gymbridge/_torch/*.py gymbridge/_ray.py gymbridge/_track.py gymbridge/_minari.py
var Sources embed.FS
