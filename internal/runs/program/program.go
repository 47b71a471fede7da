// Package program knows how the running command is typed, for messages that
// tell how to go on. A user's program may have learners and envs that gymbridge lacks.
package program

import "cmp"

// Command is set by cli.Main. It is empty in a program that only calls the library.
var Command string

// Name returns what to type before a command such as resume.
func Name() string { return cmp.Or(Command, "gymbridge") }
