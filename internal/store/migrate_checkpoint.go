package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

// checkpointMigrations[i] turns a checkpoint of version i+1 into one of version i+2,
// so appending one raises the version that is written. A new or renamed key of a
// State needs a migration. A new field of a stored struct does not: it keeps its value.
//
// Every learner's checkpoint passes through each migration. algos.Restore refuses an
// entry that the learner does not have, so a migration gives one only in place of another.
var checkpointMigrations = []func(*Checkpoint) error{fromVersion1, fromVersion2}

func (c *Checkpoint) migrate() error {
	fixed := c.Manifest.Settings
	for key, zero := range map[string]string{"noise_type": `""`, "lstm_hidden_size": "0"} {
		if fixed[key] == zero && slices.Contains([]string{"ppo", "td3", "td7"}, fixed["algo"]) {
			delete(fixed, key) // An absent setting has its old value.
		}
	}
	for _, migration := range checkpointMigrations[c.tensors.Version-1:] {
		if err := migration(c); err != nil {
			return err
		}
	}
	return nil
}

// omit lets the named entries keep the values that they have in a new run.
func (c *Checkpoint) omit(names ...string) {
	for _, name := range names {
		c.migrated[name] = entry{}
	}
}

// rename makes an entry known by another name.
func (c *Checkpoint) rename(from, to string) {
	c.migrated[to] = c.entry(from)
	c.omit(from)
}

// put gives an entry a value, which is of a type that a [State] holds.
func (c *Checkpoint) put(name string, value any) error {
	var encoded bytes.Buffer
	format := tensorfile.Format{Name: "checkpoint entry", Version: 1}
	if err := writeState(&encoded, format, Manifest{}, State{name: value}); err != nil {
		return err
	}
	tensors, err := tensorfile.Open(bytes.NewReader(encoded.Bytes()), int64(encoded.Len()), format, &Manifest{})
	c.migrated[name] = entry{tensors, name}
	return err
}

func fromVersion1(c *Checkpoint) error {
	c.omit("learner.learned") // No update ran ahead of its step.
	return giveEachEnvAReplayHead(c)
}

// giveEachEnvAReplayHead is for version 1, whose envs wrote neighbouring records together.
func giveEachEnvAReplayHead(c *Checkpoint) error {
	const replay = "learner.replay."
	if !c.Has(replay + "head") {
		return nil
	}
	var head int
	var collector struct{ Tallies []struct{} } // one for each env
	if err := cmp.Or(c.Get(replay+"head", &head), c.Get("learner.collector", &collector)); err != nil {
		return err
	}
	heads := make([]int, len(collector.Tallies))
	for env := range heads {
		heads[env] = head + env
	}
	c.omit(replay + "head")
	return c.put(replay+"heads", &heads)
}

func fromVersion2(c *Checkpoint) error {
	c.omit("learner.agent.action_limit") // Every agent used the whole of its bounds.
	c.omit("learner.replay.infos")       // Hindsight kept no infos.
	return indexOneHotCodes(c)
}

// indexOneHotCodes is for version 2, whose replay held a one-hot code for each Discrete or MultiDiscrete
// element of an observation. A record has two observations without their images, an action, a reward and an ending.
func indexOneHotCodes(c *Checkpoint) error {
	const name = "learner.replay.records"
	if !c.Has(name) {
		return nil
	}
	var spaces struct{ Observation, Action envs.Space }
	if err := json.Unmarshal(c.Manifest.Spaces, &spaces); err != nil {
		return tensorfile.Damaged(err)
	}
	var choices []int // for each element of a record; 0 for a plain number
	for _, leaf := range spaces.Observation.Leaves() {
		if leaf.Kind == envs.KindDiscrete || leaf.Kind == envs.KindMultiDiscrete {
			choices = append(choices, leaf.Options()...)
		} else if !leaf.IsImage() {
			choices = append(choices, make([]int, leaf.Size())...)
		}
	}
	if choices = slices.Concat(choices, choices, make([]int, spaces.Action.Size()+2)); slices.Max(choices) == 0 {
		return nil
	}
	var old, records []float32
	if err := c.Get(name, &old); err != nil {
		return err
	}
	for len(old) > 0 {
		for _, n := range choices {
			switch {
			case len(old) < max(n, 1):
				return tensorfile.Damaged(fmt.Errorf("%s ends within a record", name))
			case n == 0:
				records, old = append(records, old[0]), old[1:]
			default: // an unwritten record has no 1, and is never read
				records, old = append(records, float32(max(0, slices.Index(old[:n], 1)))), old[n:]
			}
		}
	}
	return c.put(name, &records)
}
