package experiment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// actorLayers stands for the part of net_arch that sizes the policy, whose key depends on the learner.
const actorLayers = "actor layers"

// origin is what init_from names.
type origin struct {
	policy string
	// dir and config are those of a run, and else empty.
	dir    string
	config *Config
	// wrappers are those that the policy was trained with.
	wrappers []envs.Wrapper
	values   map[string]string
}

func findOrigin(path string) (origin, error) {
	info, err := os.Stat(path)
	if err != nil {
		return origin{}, usage.Errorf("init_from: %w; give a run folder or a policy file", err)
	} else if !info.IsDir() {
		return origin{policy: path}, nil
	}
	o := origin{policy: filepath.Join(path, runfolder.Policy), dir: path}
	if _, err := os.Stat(o.policy); errors.Is(err, fs.ErrNotExist) {
		return o, usage.Errorf("init_from: %s has no %s; give a run that has saved one, or a policy file", path, runfolder.Policy)
	}
	// A run of another program's learner still has a policy to give.
	if o.config, err = RunConfig(path); err != nil {
		o.dir, o.config = "", nil
	}
	return o, nil
}

// settings returns those of its networks, by key, and notes its wrappers.
func (o *origin) settings() (map[string]string, error) {
	if o.config != nil {
		o.wrappers = o.config.Wrappers
		return o.config.fields().Values(catalog.NetworkKeys...), nil
	}
	policy, err := runfolder.ReadPolicy(o.policy)
	if err != nil {
		return nil, usage.Errorf("init_from: %w", err)
	}
	o.wrappers = policy.Env.Wrappers
	return settingsOf(policy), nil
}

// openOrigin returns the origin at path, with the settings of its networks.
func openOrigin(path string) (*origin, error) {
	o, err := findOrigin(path)
	if err == nil {
		o.values, err = o.settings()
	}
	return &o, err
}

// inherit takes an origin's settings. What this learner cannot take is refused by
// name later, when the networks are compared.
func (c *Config) inherit(values map[string]string) {
	if hidden, ok := values[actorLayers]; ok {
		values[map[bool]string{true: "net_arch.pi", false: "net_arch.qf"}[c.hasActor()]] = hidden
	}
	for _, field := range c.fields() { // in their order, since net_arch resets its parts
		if value, ok := values[field.Key]; ok {
			_ = field.Set(value)
		}
	}
}

// hasActor is false for a learner whose policy is its Q-network.
func (c *Config) hasActor() bool {
	_, err := c.fields().Find("exploration_final_eps")
	return err != nil
}

// safeguard changes the settings that suit a new policy and would undo a trained
// one, but for those that the user has chosen.
func (c *Config) safeguard(o origin, chosen func(key string) bool) {
	values := map[string]string{"exploration_initial_eps": c.fields().Texts()["exploration_final_eps"], "ent_coef_init": "0.01"}
	if c.hasActor() && (o.lacksCritics(c) != "" || o.config.Algo != c.Algo) {
		values["anchor_coef"] = "40"
	}
	for key, value := range values {
		if field, err := c.fields().Find(key); err == nil && !chosen(key) {
			_ = field.Set(value) // each is in its range
		}
	}
}

// lacksCritics says why the origin has none that mean the same to a run of that config, or is empty.
func (o *origin) lacksCritics(c *Config) string {
	if o.config == nil {
		return "a policy file has none"
	}
	if _, err := os.Stat(filepath.Join(o.dir, runfolder.Checkpoint)); err != nil {
		return "that run has no checkpoint"
	}
	own, theirs := c.fields().Texts(), o.config.fields().Texts()
	for _, key := range append([]string{"gamma"}, catalog.NetworkKeys...) {
		if own[key] != theirs[key] && own[key] != "" && theirs[key] != "" && o.config.Algo != catalog.Cloning.Name {
			return fmt.Sprintf("that run's have %s=%s", key, theirs[key])
		}
	}
	return ""
}

// settingsOf works out those that make a policy's network, as far as its file tells.
func settingsOf(p *policyfile.Policy) map[string]string {
	values := map[string]any{
		"frame_stack": p.Env.FrameStack, "normalize_obs": p.Normalize, "critic_only": append([]string{}, p.CriticOnly...), "scale_images": false,
	}
	if p.Normalize {
		values["scale_free"], values["robust_obs"] = true, p.Robust // scale_free can hold any scale
		values["scale_images"] = slices.ContainsFunc(agent.Grids(p.Env), func(g agent.Grid) bool { return isScaledImage(p, g) })
	}
	if p.Memory.Size() > 0 {
		values["recurrent"], values["lstm_hidden_size"] = p.Memory.Cell, p.Memory.Hidden
	}
	if s := p.Support; s != nil {
		values["n_atoms"], values["v_min"], values["v_max"] = s.Atoms, s.Min, s.Max
		if p.RewardUnit > 0 && s.Min == -1 && s.Max == 1 { // the automatic support
			values["v_min"], values["v_max"] = 0.0, 0.0
		}
	}
	if p.Network.Kind != policyfile.Custom {
		describeLayers(values, p)
	}
	texts := map[string]string{}
	for key, value := range values {
		texts[key] = settings.Text(value)
	}
	return texts
}

// isScaledImage tells statistics of channels, which all their pixels share, from those of single values.
func isScaledImage(p *policyfile.Policy, g agent.Grid) bool {
	first, next := g.Offset, g.Offset+g.Depth
	return next < len(p.ObsMean) && p.ObsMean[first] == p.ObsMean[next] && p.ObsScale[first] == p.ObsScale[next] && (p.ObsMean[first] != 0 || p.ObsScale[first] != 1)
}

func describeLayers(values map[string]any, p *policyfile.Policy) {
	widths, activation := p.Network.Widths[1:], p.Network.Activation
	has, filters := map[string]bool{}, 0 // of the first convolution
	if towers := p.Network.Towers; len(towers) > 0 && len(towers[0].Convs) > 0 {
		has["conv"], filters = true, towers[0].Convs[0].Filters
	}
	if graph := p.Network.Graph; graph != nil {
		signature, _ := graph.Check(p.Network.Widths[0]) // reading the file has checked it
		widths, activation = nil, "tanh"
		for _, tensor := range signature.Tensors {
			kind, _, _ := strings.Cut(tensor.Name, ".")
			if tensor.Name == "conv.0.weight" {
				filters = tensor.Cols
			}
			if has[kind] = true; tensor.Name == "dense."+strconv.Itoa(len(widths))+".weight" {
				widths = append(widths, tensor.Cols)
			}
		}
		if slices.ContainsFunc(graph.Nodes, func(n ad.Node) bool { return strings.Contains(string(n.Args), `"relu"`) }) {
			activation = "relu"
		}
	}
	hidden := append([]int{}, widths[:max(len(widths)-1, 0)]...)
	values["activation_fn"], values["layer_norm"], values["use_sde"], values["find_images"] = activation, has["layer_norm"], has["sde"], has["conv"]
	switch {
	case has["conv"]:
		values["cnn_net_arch"] = hidden
		if kind, ok := map[int]string{16: "small", 32: "nature"}[filters]; ok && len(agent.Grids(p.Env)) == 1 {
			values["cnn"] = kind
		}
	case p.Head == string(agent.QValues) || p.Head == string(agent.QAtoms):
		values["cnn"], values[actorLayers], values["dueling"] = "none", hidden, p.Network.Graph != nil && isDueling(widths, p)
		if values["dueling"] == true {
			values[actorLayers] = hidden[:len(hidden)-2]
		}
	default:
		values["cnn"], values[actorLayers] = "none", hidden
	}
}

// isDueling tells it by the last layers: two equal streams, then the value's outputs and the advantages'.
func isDueling(widths []int, p *policyfile.Policy) bool {
	n := len(widths)
	return n >= 4 && widths[n-4] == widths[n-3] && widths[n-2]*p.Env.Action.Choices(0) == widths[n-1]
}
