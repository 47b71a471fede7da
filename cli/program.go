package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// typedName returns what starts this program from a shell.
func typedName() string {
	info, ok := debug.ReadBuildInfo()
	switch {
	case !ok || info.Path == "github.com/gymbridge/gymbridge/cmd/gymbridge":
		return "gymbridge"
	case !strings.Contains(filepath.ToSlash(os.Args[0]), "/go-build"):
		return usage.Quote(os.Args[0])
	case info.Path == "command-line-arguments": // go run was given files, and does not say which
		return "go run ."
	}
	return "go run " + info.Path // its binary is a passing one
}

// inHelp finds the command in an example, or in quotes.
var inHelp = regexp.MustCompile(`(?m)(^  |")gymbridge `)

// nameProgram makes help and hints name the running program, which may have
// learners and envs that gymbridge lacks.
func nameProgram(root *cobra.Command) {
	usage.SetCommand(typedName())
	if usage.Program() == "gymbridge" {
		return
	}
	root.Use = filepath.Base(os.Args[0])
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: usage.Program()}
	root.SetVersionTemplate("gymbridge version {{.Version}}\n")
	rename := func(text *string) {
		*text = inHelp.ReplaceAllString(*text, "${1}"+strings.ReplaceAll(usage.Program(), "$", "$$")+" ")
	}
	for _, cmd := range append(root.Commands(), root) {
		rename(&cmd.Long)
		rename(&cmd.Example)
		if flag := cmd.Flags().Lookup("set"); flag != nil {
			rename(&flag.Usage)
		}
	}
}
