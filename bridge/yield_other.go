//go:build unix && !linux

package bridge

import "runtime"

func yield() { runtime.Gosched() }
