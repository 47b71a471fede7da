package wire

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

const (
	gameFields, reportFields = 5, 8
	// maxAgentNumber keeps a peer from sizing the tables that learners index by agent.
	maxAgentNumber = 1 << 17
)

// agent is how [Opened] lists an agent of a game.
type agent struct {
	Name        string `msgpack:"name"`
	Observation []node `msgpack:"observation"`
	Action      []node `msgpack:"action"`
	MaskSource  string `msgpack:"mask_source,omitempty"`
}

func (o *Opened) describeGame(spec envs.Spec) {
	o.TurnBased, o.OpenEnded = spec.TurnBased, spec.OpenEnded
	for _, a := range spec.Agents {
		o.Agents = append(o.Agents, agent{a.Name, flatten(nil, a.Observation), flatten(nil, a.Action), a.MaskSource})
	}
	if spec.State != nil {
		o.State = flatten(nil, *spec.State)
	}
}

// readGame adds to spec the game that o announces, and validates it.
func (o *Opened) readGame(spec *envs.Spec) error {
	spec.TurnBased, spec.OpenEnded, spec.Agents = o.TurnBased, o.OpenEnded, make([]envs.Agent, len(o.Agents))
	for i, listed := range o.Agents {
		a := &spec.Agents[i]
		a.Name, a.MaskSource = listed.Name, listed.MaskSource
		if err := cmp.Or(unflatten(&a.Observation, listed.Observation), unflatten(&a.Action, listed.Action)); err != nil {
			return err
		}
	}
	if len(o.State) > 0 {
		spec.State = new(envs.Space)
		if err := unflatten(spec.State, o.State); err != nil {
			return err
		}
	}
	_, err := envs.NewGameChecker(*spec)
	return err
}

// GameCodec is the [Codec] of a game.
type GameCodec struct {
	spec  envs.Spec
	roles []*Codec
	state layout
}

// NewGameCodec returns the GameCodec of a valid spec.
func NewGameCodec(spec envs.Spec) *GameCodec {
	c := &GameCodec{spec: spec}
	for i := range spec.Agents {
		c.roles = append(c.roles, NewCodec(spec.ForAgent(i)))
	}
	if spec.State != nil {
		c.state = newLayout(*spec.State, true)
	}
	return c
}

// Fits is [Codec.Fits] for the listed agents of n games.
func (c *GameCodec) Fits(n int) bool {
	size := 2 * int64(c.state.bytes)
	for _, role := range c.roles {
		size += int64(role.stepBytes())
	}
	return int64(n) <= MaxMessage/size
}

// CheckActions refuses a number that is not finite, or a choice outside its range. The
// actions are those of the results' acting agents, and have passed [envs.GameChecker.Actions].
func (c *GameCodec) CheckActions(results []envs.GameResult, actions []float64) error {
	for i := range results {
		for j := range results[i].Acting {
			step := &results[i].Acting[j]
			action := &c.roles[step.Role].action
			if _, err := action.check(actions[:action.elements]); err != nil {
				return fmt.Errorf("game %d, agent %s: %w", i, step.Name, err)
			}
			actions = actions[action.elements:]
		}
	}
	return nil
}

// GameActions encodes a step request for the acting agents of the results. It returns the actions that are left.
func (e *Encoder) GameActions(c *GameCodec, results []envs.GameResult, actions []float64) (frame []byte, rest []float64, err error) {
	e.begin(TypeStep)
	e.raw = e.raw[:0]
	for i := range results {
		for j := range results[i].Acting {
			action := &c.roles[results[i].Acting[j].Role].action
			e.raw, actions = action.encode(e.raw, actions[:action.elements], nil), actions[action.elements:]
		}
	}
	_ = e.pack.EncodeBytes(e.raw)
	frame, err = e.end()
	return frame, actions, err
}

// GameActions reads a step request for the acting agents of the results, into the memory of dst.
func (d *Decoder) GameActions(c *GameCodec, results []envs.GameResult, dst []float64) ([]float64, error) {
	raw, dst := d.bytes(), dst[:0]
	var one envs.Observation
	for i := range results {
		for j := range results[i].Acting {
			action := &c.roles[results[i].Acting[j].Role].action
			size := min(action.bytes, len(raw))
			d.fail(action.decode(&one, raw[:size], 1, "an agent's action"))
			raw, dst = raw[size:], append(dst, one.Values...)
		}
	}
	if len(raw) > 0 {
		d.fail(malformed("a step has more actions than there are agents to act"))
	}
	return dst, d.end()
}

// Games encodes the reply to a reset or a step of games whose agents are all listed.
func (e *Encoder) Games(t Type, c *GameCodec, results []envs.GameResult) ([]byte, error) {
	e.begin(t)
	_ = e.pack.EncodeArrayLen(len(results))
	for i := range results {
		r := &results[i]
		_ = e.pack.EncodeArrayLen(gameFields)
		e.reports(c, r.Ended, r.EndState)
		_ = e.pack.EncodeBool(r.Over)
		e.reports(c, r.Acting, r.State)
	}
	return e.end()
}

// reports encodes some agents' steps, and then the state that goes with them.
func (e *Encoder) reports(c *GameCodec, steps []envs.AgentStep, state envs.Observation) {
	_ = e.pack.EncodeArrayLen(len(steps))
	for i := range steps {
		step := &steps[i]
		_ = e.pack.EncodeArrayLen(reportFields)
		_ = e.pack.EncodeInt(int64(step.Agent))
		_ = e.pack.EncodeNil()
		_ = e.pack.EncodeBool(step.First)
		e.observations(c.roles[step.Role], &step.Observation)
		_ = e.pack.EncodeFloat64(step.Reward)
		_ = e.pack.EncodeBool(step.Terminated)
		_ = e.pack.EncodeBool(step.Truncated)
		e.info(step.Info)
	}
	if c.spec.State == nil || len(steps) == 0 {
		_ = e.pack.EncodeNil()
		return
	}
	e.raw = c.state.encode(e.raw[:0], state.Values, state.Pixels)
	_ = e.pack.EncodeBytes(e.raw)
}

func (e *Encoder) info(info map[string]float64) {
	e.keys = slices.AppendSeq(e.keys[:0], maps.Keys(info))
	slices.Sort(e.keys)
	_ = e.pack.EncodeMapLen(len(info))
	for _, key := range e.keys {
		_ = e.pack.EncodeString(key)
		_ = e.pack.EncodeFloat64(info[key])
	}
}

// Games reads the reply to a reset or a step of games.
func (d *Decoder) Games(c *GameCodec, dst []envs.GameResult) error {
	d.array(len(dst), "a reply")
	for i := range dst {
		r := &dst[i]
		d.array(gameFields, "a game's result")
		d.reports(c, &r.Ended, &r.EndState)
		r.Over, r.Skipped = d.bool(), false
		d.reports(c, &r.Acting, &r.State)
	}
	return d.end()
}

func (d *Decoder) reports(c *GameCodec, steps *[]envs.AgentStep, state *envs.Observation) {
	*steps = (*steps)[:0]
	for n := d.length(d.unpack.DecodeArrayLen()); n > 0 && d.err == nil; n-- {
		*steps = slices.Grow(*steps, 1)[:len(*steps)+1] // This reuses the memory of an earlier step.
		step := &(*steps)[len(*steps)-1]
		d.array(reportFields, "an agent's report")
		d.identity(c, step)
		step.First = d.bool()
		d.observations(c.roles[step.Role], &step.Observation)
		step.Reward, step.Terminated, step.Truncated = d.float(), d.bool(), d.bool()
		clear(step.Info)
		for n := d.length(d.unpack.DecodeMapLen()); n > 0 && d.err == nil; n-- {
			setInfo(&step.Step, d.key(), d.float())
		}
	}
	if raw := d.bytes(); c.spec.State != nil && len(*steps) > 0 {
		d.fail(c.state.decode(state, raw, 1, "a state"))
	}
}

// identity reads whose report this is. It leaves a valid role, also after a fault.
func (d *Decoder) identity(c *GameCodec, step *envs.AgentStep) {
	step.Agent = d.index(maxAgentNumber)
	if d.null() {
		if step.Agent >= len(c.roles) {
			d.fail(malformed("agent %d is not listed, and has no role", step.Agent))
			step.Agent = 0
		}
		step.Role, step.Name = step.Agent, c.spec.Agents[step.Agent].Name
		return
	}
	d.array(2, "a role and a name")
	step.Role = d.index(len(c.roles))
	if name := d.bytes(); step.Name != string(name) {
		step.Name = string(name)
	}
	if !c.spec.OpenEnded || step.Agent < len(c.roles) {
		d.fail(malformed("agent %d has a role, which only an unlisted agent of an open-ended game may have", step.Agent))
	}
}

// index reads a whole number below limit. It returns 0 after a fault.
func (d *Decoder) index(limit int) int {
	d.refuseNil()
	n, err := d.unpack.DecodeInt64()
	if d.fail(err); n < 0 || n >= int64(limit) {
		d.fail(malformed("it has the number %d, where the limit is %d", n, limit-1))
	}
	if d.err != nil {
		return 0
	}
	return int(n)
}
