package checkpoint

import (
	"bytes"
	"cmp"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

// migrations[i] turns a checkpoint of version i+1 into one of version i+2, so
// appending one raises the version that is written. A new or renamed key of a
// State needs one. A new field of a stored struct does not: it is left as it is.
//
// Every learner's checkpoint passes through each. Entries that a learner does
// not have are never read, so giving them does no harm.
var migrations = []func(*File) error{fromVersion1, fromVersion2}

func fromVersion1(f *File) error {
	f.Omit("learner.learned") // no update ran ahead of its step
	return giveEachEnvAReplayHead(f)
}

// giveEachEnvAReplayHead is for version 1, whose envs wrote neighbouring records together.
func giveEachEnvAReplayHead(f *File) error {
	const replay = "learner.replay."
	if !f.Has(replay + "head") {
		return nil
	}
	var head int
	var collector struct{ Tallies []struct{} } // one for each env
	if err := cmp.Or(f.Get(replay+"head", &head), f.Get("learner.collector", &collector)); err != nil {
		return err
	}
	heads := make([]int, len(collector.Tallies))
	for env := range heads {
		heads[env] = head + env
	}
	return f.Put(replay+"heads", &heads)
}

func fromVersion2(f *File) error {
	f.Omit("learner.agent.action_limit") // every agent used the whole of its bounds
	f.Omit("learner.replay.infos")       // hindsight kept none
	return indexOneHotCodes(f)
}

func (f *File) migrate() error {
	for _, migration := range migrations[f.tensors.Version-1:] {
		if err := migration(f); err != nil {
			return err
		}
	}
	return nil
}

// Has reports whether the checkpoint stores a value called name.
func (f *File) Has(name string) bool {
	e := f.entry(name)
	return e.tensors != nil && e.tensors.Shape(e.name) != nil
}

// Omit lets the named entries keep the values that they have in a new run.
func (f *File) Omit(names ...string) {
	for _, name := range names {
		f.migrated[name] = entry{}
	}
}

// Rename makes an entry known by another name.
func (f *File) Rename(from, to string) { f.migrated[to] = f.entry(from) }

// Put gives an entry a value, which is as one of an [algos.State].
func (f *File) Put(name string, value any) error {
	var encoded bytes.Buffer
	entryFormat := tensorfile.Format{Name: "checkpoint entry", Version: 1}
	if err := write(&encoded, entryFormat, Manifest{}, algos.State{name: value}); err != nil {
		return err
	}
	tensors, err := tensorfile.Open(bytes.NewReader(encoded.Bytes()), int64(encoded.Len()), entryFormat, &Manifest{})
	f.migrated[name] = entry{tensors, name}
	return err
}
