package envs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Sequence returns the space of up to limit items. An [Observation] holds their
// number, and then each array of the item with limit rows, of which the unused ones are padding.
func Sequence(item Space, limit int) Space {
	return Space{Kind: KindSequence, Shape: []int{limit}, Parts: []Space{item}}
}

// Set is a part of an observation that holds a varying number of entities, in no
// particular order: a Sequence, or a Box that is marked as [Space.Entities].
type Set struct {
	// Key names it in the settings. It is its Dict keys and Tuple indices with "/"
	// between them, or "observation" if the set is the whole observation.
	Key string
	// Item is the space of one entity.
	Item Space
	// Max is the most entities that it holds.
	Max int
}

// set describes s, or returns nil if it is no set.
func (s Space) set(key string) *Set {
	switch {
	case s.Kind == KindSequence:
		return &Set{key, s.Parts[0], s.limit()}
	case s.Entities:
		row := s.withRows(1)
		row.Shape, row.Entities = s.Shape[1:], false
		return &Set{key, row, s.Shape[0]}
	}
	return nil
}

// limit returns that of a Sequence. It is 0 for one from Python, until [Sets.Apply] gives it one.
func (s Space) limit() int {
	if len(s.Shape) == 0 {
		return 0
	}
	return s.Shape[0]
}

// withRows returns a leaf whose first axis has another length. Each row gets the bounds of the first.
func (s Space) withRows(n int) Space {
	s.Shape = slices.Concat([]int{n}, s.Shape[1:])
	row := Space{Shape: s.Shape[1:]}.Size()
	for _, bounds := range []*Bounds{&s.Low, &s.High} {
		if len(*bounds) > 1 {
			*bounds = slices.Repeat((*bounds)[:row], n)
		}
	}
	return s
}

// sequenceLeaves returns the length of a Sequence, and then the arrays of its items. They have no offsets yet.
func (s Space) sequenceLeaves(path string) []Leaf {
	leaves := []Leaf{{Space: Discrete(s.limit() + 1), Path: path + ".length"}}
	for _, leaf := range s.Parts[0].Leaves() {
		if leaf.Shape = slices.Concat([]int{1}, leaf.Shape); leaf.Kind == KindDiscrete {
			leaf.Kind = KindMultiDiscrete
		}
		leaves = append(leaves, Leaf{Space: leaf.withRows(s.limit()), Path: path + leaf.Path, Padded: true})
	}
	return leaves
}

func (s Space) keyOf(part int, parent string) string {
	key := strconv.Itoa(part)
	if s.Kind == KindDict {
		key = s.Keys[part]
	}
	if parent == "" {
		return key
	}
	return parent + "/" + key
}

const wholeObservation = "observation"

// rewrite returns s with each leaf and each Sequence replaced by what change makes of it.
func (s Space) rewrite(key string, change func(key string, part Space) Space) Space {
	if s.Kind != KindDict && s.Kind != KindTuple {
		return change(cmp.Or(key, wholeObservation), s)
	}
	s.Parts = slices.Clone(s.Parts)
	for i, part := range s.Parts {
		s.Parts[i] = part.rewrite(s.keyOf(i, key), change)
	}
	return s
}

// Sets lists the sets of s, in the order of its leaves.
func (s Space) Sets() (sets []Set) {
	s.rewrite("", func(key string, part Space) Space {
		if set := part.set(key); set != nil {
			sets = append(sets, *set)
		}
		return part
	})
	return sets
}

// Limits returns the Max of each set of s, by its key.
func (s Space) Limits() map[string]int {
	limits := map[string]int{}
	for _, set := range s.Sets() {
		limits[set.Key] = set.Max
	}
	return limits
}

// Sets are the settings of an observation's sets, which docs/entities.md describes.
type Sets struct {
	Entities      []string `key:"entities" old:"[]" resume:"fixed" help:"keys of 2-D Boxes whose rows are a set of entities, with all-zero rows as padding; the key observation means the whole observation"`
	MaxEntities   int      `key:"max_entities" range:"[0,1e6]" old:"0" resume:"fixed" help:"maximum number of items in a Sequence; with action_over, 0 means the number of actions divided by action_options"`
	ActionOver    string   `key:"action_over" old:"\"\"" resume:"fixed" help:"key of the set from which a Discrete action chooses an entity"`
	ActionOptions int      `key:"action_options" range:"[0,1e6]" old:"0" resume:"fixed" help:"number k of options for each entity, so that action k·j + m is option m of entity j; 0 means 1, or for a Box the number of actions divided by its rows"`
}

// Apply returns a valid spec with its sets marked, a limit on each Sequence, and its ActionOver.
func (s Sets) Apply(spec Spec) (_ Spec, err error) {
	if spec.IsGame() {
		return s.applyToGame(spec)
	}
	if s.ActionOver == "" && len(s.Entities)+s.MaxEntities+s.ActionOptions+len(spec.Observation.Sets()) == 0 {
		return spec, nil
	}
	if spec.Observation, err = s.markBoxes(spec.Observation); err != nil {
		return spec, err
	}
	spec.ActionOver = cmp.Or(s.ActionOver, spec.ActionOver)
	limit := s.MaxEntities
	var chosen Set
	if spec.ActionOver != "" {
		if chosen, err = s.chosen(spec); err != nil {
			return spec, err
		}
		limit = cmp.Or(limit, chosen.Max)
	} else if s.ActionOptions > 0 {
		return spec, fmt.Errorf("action_options=%d does nothing without action_over; add that, or leave it out", s.ActionOptions)
	}
	limitUsed := s.MaxEntities == 0
	spec.Observation = spec.Observation.rewrite("", func(key string, part Space) Space {
		if part.Kind != KindSequence {
			return part
		}
		if key == chosen.Key {
			part.Shape = []int{chosen.Max}
		} else if part.Shape = []int{cmp.Or(part.limit(), limit)}; part.limit() == 0 {
			err = fmt.Errorf("%s is a Sequence, which needs a limit; set max_entities to the most items that it can have", key)
		}
		limitUsed = limitUsed || part.limit() == s.MaxEntities
		return part
	})
	if err == nil && !limitUsed {
		err = s.unusedLimit(spec)
	}
	if err != nil {
		return spec, err
	}
	return spec, spec.Validate()
}

// applyToGame applies the settings to each agent, and to the state as far as it has their keys.
func (s Sets) applyToGame(game Spec) (Spec, error) {
	game, err := game.MapAgents(s.Apply)
	if err == nil && game.State != nil {
		game.State = new(game.State.rewrite("", func(key string, part Space) Space {
			if part.Kind == KindSequence {
				part.Shape = []int{cmp.Or(part.limit(), s.MaxEntities, game.Observation.Limits()[key])}
			}
			part.Entities = part.Entities || part.isTable() && key != wholeObservation && slices.Contains(s.Entities, key)
			return part
		}))
	}
	return game, err
}

func (s Sets) markBoxes(observation Space) (Space, error) {
	var tables, sequences []string
	marked := observation.rewrite("", func(key string, part Space) Space {
		if part.Kind == KindSequence {
			sequences = append(sequences, key)
		} else if part.isTable() {
			tables, part.Entities = append(tables, key), part.Entities || slices.Contains(s.Entities, key)
		}
		return part
	})
	for _, key := range s.Entities {
		if !slices.Contains(tables, key) && !slices.Contains(sequences, key) {
			return marked, fmt.Errorf("entities has %q, but it takes the keys of 2-D Boxes that are not images, and %v has %s", key, observation, listKeys(tables))
		}
	}
	return marked, nil
}

// isTable reports whether s could be marked as Entities.
func (s Space) isTable() bool {
	return s.Kind == KindBox && len(s.Shape) == 2 && s.Size() > 0 && !s.IsImage()
}

func listKeys(keys []string) string { return cmp.Or(strings.Join(keys, ", "), "none") }

// chosen returns the set that the spec's ActionOver names, with the limit that its actions imply.
func (s Sets) chosen(spec Spec) (Set, error) {
	sets, keys := spec.Observation.Sets(), []string(nil)
	for _, set := range sets {
		keys = append(keys, set.Key)
	}
	at := slices.Index(keys, spec.ActionOver)
	if at < 0 {
		return Set{}, fmt.Errorf("action_over is %q, which is not among the observation's sets (%s); name a Sequence, or a 2-D Box that entities lists", spec.ActionOver, listKeys(keys))
	} else if spec.Action.Kind != KindDiscrete {
		return Set{}, fmt.Errorf("action_over needs a Discrete action, not %v; leave it out", spec.Action)
	}
	set, actions := sets[at], spec.Action.Choices(0)
	switch k := s.ActionOptions; {
	case set.Max == 0 && actions%max(k, 1) != 0:
		return set, fmt.Errorf("action_options=%d does not divide the %d actions; action k·j + m must be option m of entity j", k, actions)
	case set.Max == 0:
		set.Max = actions / max(k, 1)
	case actions%set.Max != 0:
		return set, fmt.Errorf("action_over needs equally many actions for each of the %d rows of %s, but there are %d actions", set.Max, set.Key, actions)
	case k > 0 && k*set.Max != actions:
		return set, fmt.Errorf("action_options is %d, but %d actions for the %d rows of %s make %d; leave it out", k, actions, set.Max, set.Key, actions/set.Max)
	}
	return set, nil
}

// unusedLimit explains why no Sequence has taken MaxEntities.
func (s Sets) unusedLimit(spec Spec) error {
	for _, leaf := range spec.Observation.Leaves() {
		switch set := leaf.Set; {
		case set == nil || leaf.Entities:
		case set.Key == spec.ActionOver:
			actions := spec.Action.Choices(0)
			return fmt.Errorf("max_entities is %d, but %d actions with action_options=%d choose among %d entities; correct one of the two", s.MaxEntities, actions, actions/set.Max, set.Max)
		default:
			return fmt.Errorf("max_entities is %d, but the env itself limits %s to %d; set the same, or 0", s.MaxEntities, set.Key, set.Max)
		}
	}
	return fmt.Errorf("max_entities=%d does nothing, since the observation has no Sequence; leave it out", s.MaxEntities)
}

// Sets returns the settings that give another copy of the env the sets of s.
// They leave the number of entities to the env, wherever the env shows it.
func (s Spec) Sets() Sets {
	settings := Sets{Entities: []string{}, ActionOver: s.ActionOver}
	for _, leaf := range s.Observation.Leaves() {
		switch set := leaf.Set; {
		case set == nil:
		case leaf.Entities:
			settings.Entities = append(settings.Entities, set.Key)
		case set.Key == s.ActionOver:
			settings.ActionOptions = s.Action.Choices(0) / set.Max
		default:
			settings.MaxEntities = set.Max
		}
	}
	return settings
}

// Resize returns a valid spec whose sets have other limits, by their keys. The action, and
// a mask in the observation, follow the set that ActionOver names.
func (s Spec) Resize(limits map[string]int) (Spec, error) {
	for _, set := range s.Observation.Sets() {
		n, ok := limits[set.Key]
		if !ok || n == set.Max {
			continue
		}
		options := 1
		if set.Key == s.ActionOver {
			options = s.Action.Choices(0) / set.Max
		}
		if n < 1 || n > maxElements/max(set.Item.Size(), options) {
			return s, fmt.Errorf("%s cannot hold %d entities", set.Key, n)
		}
		_, noMask := s.MaskLeaf()
		s.Observation = s.Observation.rewrite("", func(key string, part Space) Space {
			switch {
			case key == set.Key:
				return part.withRows(n)
			case key == maskKey && set.Key == s.ActionOver && noMask == nil && len(part.Shape) > 0 && part.Shape[0]%set.Max == 0:
				return part.withRows(part.Shape[0] / set.Max * n)
			}
			return part
		})
		if set.Key == s.ActionOver {
			s.Action.High = Bounds{s.Action.Low[0] + float64(options*n-1)}
		}
	}
	return s, s.Validate()
}

// validateSets reports why the sets of a spec, whose spaces are well formed, do not suit the rest of it.
func (s Spec) validateSets() error {
	if sets := s.Observation.Sets(); len(sets) > 0 && s.FrameStack > 0 {
		return fmt.Errorf("frame_stack is not supported for a set such as %s, whose rows may be other entities in each frame; leave it out, or use recurrent", sets[0].Key)
	}
	if len(s.Action.Sets()) > 0 {
		return fmt.Errorf("the action space is %v, but only an observation can hold a set; to choose from one, use a Discrete action and action_over", s.Action)
	}
	if s.ActionOver == "" {
		return nil
	}
	_, err := Sets{}.chosen(s)
	return err
}
