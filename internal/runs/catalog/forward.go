package catalog

import (
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// These forward until their callers have moved.
var (
	Backend, HasCurriculum, ArgsChooseLevel = vecenv.Backend, vecenv.HasCurriculum, vecenv.ArgsChooseLevel
	IsAtari, KeepArguments                  = envname.IsAtari, settings.KeepArguments
	Features                                = []string{"squash", "recurrent", "use_sde"}
)

// Innermost forwards.
func Innermost(vector envs.Vector) envs.Vector {
	if outer, ok := vector.(interface{ Unwrap() envs.Vector }); ok {
		return Innermost(outer.Unwrap())
	}
	return vector
}

// KeepPixels forwards.
func KeepPixels(_ string, args map[string]any) map[string]any { return args }
