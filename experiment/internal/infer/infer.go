// Package infer works out the settings that make a policy's network, for a policy
// that has no run folder to record them, such as one converted from Stable-Baselines3.
package infer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Settings returns the text of each setting that the file tells, by its key.
func Settings(p *policyfile.Policy) map[string]string {
	values := map[string]any{
		"frame_stack": p.Env.FrameStack, "normalize_obs": p.Normalize, "critic_only": append([]string{}, p.CriticOnly...), "scale_images": false,
	}
	sets := p.Env.Sets()
	values["entities"], values["max_entities"], values["action_over"], values["action_options"] = sets.Entities, sets.MaxEntities, sets.ActionOver, sets.ActionOptions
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
	var widths, unitWidths, entityWidths []int
	var convs [][2]int // The weights of each have these rows and columns.
	has, activation := map[string]bool{}, "tanh"
	for _, tensor := range p.Network.Graph.Tensors() {
		kind, _, _ := strings.Cut(tensor.Name, ".")
		if kind == "conv" && strings.HasSuffix(tensor.Name, ".weight") {
			convs = append(convs, [2]int{tensor.Rows, tensor.Cols})
		}
		if kind == "entity_dense" && strings.HasSuffix(tensor.Name, ".weight") {
			entityWidths = append(entityWidths, tensor.Cols)
		}
		if kind == "unit_dense" && strings.HasSuffix(tensor.Name, ".weight") {
			unitWidths = append(unitWidths, tensor.Cols)
		}
		if has[kind] = true; tensor.Name == "dense."+strconv.Itoa(len(widths))+".weight" {
			widths = append(widths, tensor.Cols)
		}
	}
	nodes := p.Network.Graph.Nodes
	if has["module"] { // Only the layers after a PyTorch module come from settings.
		first := slices.IndexFunc(nodes, func(n netfile.Node) bool {
			return strings.Contains(string(n.Args), `"dense.0.weight"`) || strings.Contains(string(n.Args), `"unit_dense.0.weight"`)
		})
		if first < 0 {
			return
		}
		nodes = nodes[first:]
	}
	uses := func(name string) bool {
		return slices.ContainsFunc(nodes, func(n netfile.Node) bool { return strings.Contains(string(n.Args), `"`+name+`"`) })
	}
	if uses("relu") && (!has["entity_dense"] || !uses("tanh")) { // The layers of entities always use ReLU.
		activation = "relu"
	}
	if sets := len(p.Env.Observation.Sets()); has["entity_dense"] && sets > 0 {
		values["entity_net_arch"], values["entity_encoder"] = entityWidths[:len(entityWidths)/sets], "deep_sets"
		if has["attention_dense"] {
			values["entity_encoder"] = "attention"
		}
	}
	hidden := append([]int{}, slices.Concat(unitWidths, widths[:max(len(widths)-1, 0)])...)
	values["activation_fn"], values["layer_norm"], values["use_sde"], values["find_images"] = activation, has["layer_norm"], has["sde"], has["conv"]
	switch {
	case has["conv"]:
		values["cnn_net_arch"] = hidden
		describeConvs(values, convs, agent.Grids(p.Env))
	case p.Head == string(agent.QValues) || p.Head == string(agent.QAtoms):
		values["cnn"], values["net_arch.qf"], values["dueling"] = "none", hidden, isDueling(widths, p)
		if values["dueling"] == true {
			values["net_arch.qf"] = hidden[:len(hidden)-2]
		}
	default:
		values["cnn"], values["net_arch.pi"] = "none", hidden
	}
}

// describeConvs tells the small network by its one layer of 16 filters, and the Nature network by the sizes of its first two.
func describeConvs(values map[string]any, convs [][2]int, grids []agent.Grid) {
	const natureAtLeast = 36
	small, tooSmall := 0, 0
	for _, conv := range convs {
		if conv[1] == 16 {
			small++
		}
	}
	for _, g := range grids {
		if min(g.Height, g.Width) < natureAtLeast {
			tooSmall++
		}
	}
	switch {
	case len(grids) == 1 && small == 1:
		values["cnn"] = "small"
	case len(grids) == 1 && len(convs) > 1 && convs[0] == [2]int{8 * 8 * grids[0].Planes * grids[0].Depth, 32} && convs[1][0] == 4*4*32:
		values["cnn"] = "nature"
	default:
		values["cnn_trim"] = small <= tooSmall
	}
}

// isDueling tells it by the last layers: two equal streams, then the value's outputs and the advantages'.
func isDueling(widths []int, p *policyfile.Policy) bool {
	n, actions := len(widths), p.Env.Action.Choices(0)/max(p.Env.Observation.Limits()[p.Env.ActionOver], 1) // of one entity
	return n >= 4 && widths[n-4] == widths[n-3] && widths[n-2]*actions == widths[n-1]
}
