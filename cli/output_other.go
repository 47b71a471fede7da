//go:build !unix

package cli

import "os"

// hungUp cannot tell here, so only a write shows that the reader has left.
func hungUp(*os.File) bool { return false }
