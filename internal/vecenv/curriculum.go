package vecenv

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
)

// Backend tells where open envs run: "native" for Go envs, also on a server, or "python".
func Backend(vector envs.Vector) string {
	if bridged := As[Bridged](vector); bridged != nil && bridged.Versions()["go"] == "" {
		return "python"
	}
	return "native"
}

// HasCurriculum reports whether open envs take [SetTrainingStep].
func HasCurriculum(vector envs.Vector) bool {
	inner := As[Curriculum](vector)
	return inner != nil && inner.HasCurriculum()
}

// SetTrainingStep tells a run's step count to the envs that have a curriculum.
func SetTrainingStep(ctx context.Context, vector envs.Vector, step int) error {
	if inner := As[Curriculum](vector); inner != nil {
		return inner.SetTrainingStep(ctx, step)
	}
	return nil
}

// ArgsChooseLevel reports whether telling a step to an env would undo the arguments that set
// a variant apart from the usual env. Those are the given ones, and any that a server adds.
// It opens one copy of each in turn, tells it the step, and compares their attributes.
func ArgsChooseLevel(ctx context.Context, step int, given envs.Args, openUsual, openVariant func() (envs.Vector, error)) (bool, error) {
	variant, err := tellStep(ctx, step, openVariant)
	if err != nil || !variant.hasCurriculum {
		return false, err
	}
	usual, err := tellStep(ctx, step, openUsual)
	if err != nil {
		return false, err
	}
	names := slices.Collect(maps.Keys(given))
	for name, value := range variant.args {
		if !reflect.DeepEqual(value, usual.args[name]) {
			names = append(names, name)
		}
	}
	if maps.Equal(variant.untold, variant.told) && maps.Equal(usual.untold, usual.told) {
		return len(names) > 0, nil // the step does nothing, or the level is out of sight, as in a simulator
	}
	for path := range variant.made {
		attribute := strings.Trim(path[strings.LastIndex(path, ".")+1:], "_")
		isNamed := slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, attribute) })
		isSet := variant.made[path] != usual.made[path] && variant.untold[path] != usual.untold[path]
		if isSet && variant.played[path] == usual.played[path] || isNamed && variant.untold[path] != variant.played[path] {
			return true, nil
		}
	}
	return false, nil
}

// stepEffect has the attributes of an env: as it is made, after a reset, after it is then
// told a step, and after another reset, at which some envs work out their level.
type stepEffect struct {
	hasCurriculum              bool
	args                       envs.Args
	made, untold, told, played map[string]string
}

func tellStep(ctx context.Context, step int, open func() (envs.Vector, error)) (e stepEffect, err error) {
	vector, err := open()
	if err != nil {
		return e, err
	}
	defer vector.Close()
	e.hasCurriculum, e.args = HasCurriculum(vector), vector.Spec().Args
	inner := As[Curriculum](vector)
	if !e.hasCurriculum {
		return e, nil
	}
	after := func(action func() error) (attributes map[string]string) {
		if err == nil {
			err = action()
		}
		if err == nil {
			attributes, err = inner.Attributes(ctx)
		}
		return attributes
	}
	reset := func() error {
		_, err := vector.Reset(ctx, make([]uint64, vector.Len()))
		return err
	}
	e.made, err = inner.Attributes(ctx)
	e.untold = after(reset)
	e.told = after(func() error { return inner.SetTrainingStep(ctx, step) })
	e.played = after(reset)
	return e, err
}
