package usage

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
)

var command string

// SetCommand records how the running command was typed.
func SetCommand(typed string) { command = typed }

// IsCommand reports whether the program is a command, and not one that only calls the library.
func IsCommand() bool { return command != "" }

// Program returns what to type before a subcommand such as resume. A user's
// program may have learners and envs that gymbridge lacks.
func Program() string { return cmp.Or(command, "gymbridge") }

var plainPath = regexp.MustCompile(`^[\w.=+/-]*$`)

// Quote returns a path as one word of a shell command.
func Quote(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if plainPath.MatchString(filepath.ToSlash(path)) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
