package settings

import (
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// Scrub returns a message or a name without the private values among the settings' [Fields.Args].
func (fs Fields) Scrub(text string) string { return redact.Text(text, fs.Args()...) }

// Args returns all the arguments that the settings give to envs, wrappers and networks.
func (fs Fields) Args() (args []envs.Args) {
	for _, f := range fs {
		switch value := f.value.Interface().(type) {
		case envs.Args:
			args = append(args, value)
		case []envs.Wrapper:
			for _, w := range value {
				args = append(args, w.Args)
			}
		}
	}
	return args
}
