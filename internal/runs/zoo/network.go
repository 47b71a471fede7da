package zoo

import (
	"slices"
	"strings"
)

// network describes a learner's policy class in Stable-Baselines3.
type network struct {
	// parts are the keys of its net_arch.
	parts      []string
	activation string
	// layers is its default net_arch, and afterCNN that of its CnnPolicy.
	layers, afterCNN any
}

// policyClass returns Mlp, Cnn or MultiInput, and whether the class has an LSTM.
func policyClass(k *keys) (kind string, lstm bool) {
	value := k.take("policy", "MlpPolicy")
	kind, isPolicy := strings.CutSuffix(text(value), "Policy")
	kind, lstm = strings.CutSuffix(kind, "Lstm")
	if !isPolicy || !slices.Contains([]string{"Mlp", "Cnn", "MultiInput"}, kind) || lstm && k.algo.Name != "ppo" {
		k.refuse("policy", "is %s; it must be MlpPolicy, CnnPolicy or MultiInputPolicy, or for ppo one of them with an LSTM", text(value))
		return "Mlp", false
	}
	return kind, lstm
}

// apply takes the policy_kwargs that all the classes have, and returns the kind of policy.
func (n network) apply(entry, k *keys) (kind string) {
	kind, _ = policyClass(entry)
	k.only("normalize_images=True optimizer_class=Adam features_extractor_class=" +
		map[string]string{"Mlp": "FlattenExtractor", "Cnn": "NatureCNN", "MultiInput": "CombinedExtractor"}[kind])
	k.set("activation_fn", "activation_fn", strings.ToLower(class(k.take("activation_fn", n.activation))))

	extractor, layers := k.dict("features_extractor_kwargs"), n.layers
	switch kind {
	case "Mlp":
		entry.set("policy", "cnn", "none")
	case "Cnn":
		layers = n.afterCNN
		extractor.set("features_dim", "cnn_net_arch", extractor.take("features_dim", 512))
	case "MultiInput":
		extractor.set("cnn_output_dim", "cnn_net_arch", extractor.take("cnn_output_dim", 256))
	}
	if extractor.finish(); kind != "Mlp" {
		entry.set("policy", "cnn", "nature")
		entry.set("policy", "find_images", false)
	}
	if given := k.take("net_arch", nil); given != nil {
		layers = given
	}
	hidden := !k.inherits("net_arch", "net_arch") && n.size(k, layers, kind)
	if hidden && kind == "Cnn" && k.value("activation_fn") != "relu" && !k.inherits("activation_fn", "activation_fn") {
		k.refuse("net_arch", "adds layers after the convolutions, where only ReLU is built; add activation_fn=nn.ReLU")
	}
	if kind == "Cnn" && k.value("normalize_obs") == "true" {
		entry.refuse("normalize", `would standardise each pixel, which is not supported; write "dict(norm_obs=False)"`)
	}
	return kind
}

// size sets the hidden layers, and reports whether there are any.
func (n network) size(k *keys, layers any, kind string) (hidden bool) {
	list, isList := layers.([]any)
	if len(list) == 1 {
		if old, ok := list[0].(map[string]any); ok { // as before Stable-Baselines3 1.8
			layers, isList = old, false
		}
	}
	_, isDict := layers.(map[string]any)
	switch {
	case isList && kind == "Mlp" && k.algo.Name != "crossq": // whose critics are wider than our net_arch
		k.set("net_arch", "net_arch", list)
		return len(list) > 0
	case isList && len(list) == 0 && kind == "Cnn":
		return false
	case isList:
		each := map[string]any{}
		for _, part := range n.parts {
			each[part] = list
		}
		layers = each
	case !isDict:
		k.refuse("net_arch", "is %s; it must be a list such as [64, 64], or a dict of such lists", text(layers))
		return false
	}
	// Only these parts of our net_arch follow convolutions.
	parts := k.within("net_arch", layers)
	for _, part := range n.parts {
		widths := parts.take(part, []any{})
		parts.set(part, "net_arch."+part, widths)
		hidden = hidden || text(widths) != "[]"
	}
	parts.finish()
	return hidden
}
