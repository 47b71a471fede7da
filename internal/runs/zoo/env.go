package zoo

import (
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings/envname"
)

// environment takes the keys that shape the env.
func environment(k *keys) {
	args := map[string]any{}
	maps.Copy(args, k.dict("env_kwargs").values)
	if found, ok := findName(args); ok {
		k.refuse("env_kwargs", "has the Python name %s, but is read as data; put it in quotes if it is text", found)
	}
	value := k.take("env_wrapper", nil)
	wrappers, isList := value.([]any)
	if !isList && value != nil {
		wrappers = []any{value}
	}
	frames, isGame := k.take("frame_stack", nil), envname.IsAtari(k.given["env"])
	switch at := slices.IndexFunc(wrappers, isAtariWrapper); {
	case at < 0 && isGame:
		args["preprocess"] = false
	case at < 0:
	case !isGame:
		k.refuse("env_wrapper", "has AtariWrapper, but %s is not an id of an Atari game", k.given["env"])
	case at > 0:
		k.refuse("env_wrapper", "has a wrapper before AtariWrapper, whose recipe drives the emulator itself; put AtariWrapper first")
	default:
		atari(k, wrappers[0], args)
		if wrappers = wrappers[1:]; frames == nil {
			frames = 1 // the recipe would stack 4
		}
		if k.run.EnvArgs["frame_stack"] != nil { // a flag has told the recipe
			frames = nil
		}
	}
	if frames != nil {
		k.set("frame_stack", "frame_stack", frames)
	}
	if len(wrappers) > 0 {
		k.set("env_wrapper", "wrappers", wrappers)
	}
	if len(args) > 0 {
		k.set("env_kwargs", "env_args", args)
	}
}

func findName(value any) (name, bool) {
	items, _ := value.([]any)
	if dict, ok := value.(map[string]any); ok {
		items = slices.Collect(maps.Values(dict))
	}
	for _, item := range items {
		if found, ok := findName(item); ok {
			return found, true
		}
	}
	found, ok := value.(name)
	return found, ok
}

// wrapperOf splits an item of env_wrapper into its name and its arguments.
func wrapperOf(item any) (wrapper string, args any) {
	if dict, ok := item.(map[string]any); ok && len(dict) == 1 {
		for wrapper, args := range dict {
			return wrapper, args
		}
	}
	return text(item), nil
}

func isAtariWrapper(item any) bool {
	wrapper, _ := wrapperOf(item)
	return strings.HasPrefix(wrapper, "stable_baselines3.") && class(wrapper) == "AtariWrapper"
}

// atari adds AtariWrapper's arguments to the env's. Our recipe has the same defaults.
func atari(entry *keys, wrapper any, args map[string]any) {
	_, given := wrapperOf(wrapper)
	k := entry.within("env_wrapper.AtariWrapper", given)
	for _, key := range []string{"noop_max", "frame_skip", "screen_size"} {
		if value := k.take(key, nil); value != nil {
			args[key] = value
		}
	}
	for _, key := range []string{"terminal_on_life_loss", "clip_reward"} {
		if !k.boolean(key, true) {
			args[key] = false
		}
	}
	if chance := k.take("action_repeat_probability", 0); !same(chance, "0") {
		args["repeat_action_probability"] = chance
	}
	k.finish()
}

// normalize takes true, false, or VecNormalize's arguments.
func normalize(entry *keys) {
	value := entry.take("normalize", nil)
	on, isBool := asBool(value)
	if isBool {
		value = nil
	}
	on = on || value != nil
	k := entry.within("normalize", value)
	obs, reward := k.boolean("norm_obs", on), k.boolean("norm_reward", on)
	entry.set("normalize", "normalize_obs", obs)
	entry.set("normalize", "normalize_reward", reward)
	k.only("training=True clip_obs=10 clip_reward=10 epsilon=1e-8 norm_obs_keys=None")
	if entry.has("gamma") { // the Zoo puts it in place of this one
		k.drop("gamma")
	} else {
		k.only("gamma=0.99")
	}
	k.finish()
}
