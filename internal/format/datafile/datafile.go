// Package datafile opens every kind of DATA: an .npz, a Minari dataset, the log of an online run, or a table.
// It is apart from package demos so that a learner does not link the readers.
package datafile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/format/spacesfile"
	"github.com/gymbridge/gymbridge/internal/format/table"
	"github.com/gymbridge/gymbridge/internal/protocol/shim"
)

// Open reads and checks the data at path, which may also be the id of a Minari dataset. Its errors follow the path.
func Open(ctx context.Context, path string, opts demos.Options) (*demos.Data, error) {
	if table.Is(path) {
		return readTable(ctx, path, opts)
	} else if len(opts.Columns) > 0 {
		return nil, errors.New("is no CSV or Parquet file, so it has no columns to name; leave them out")
	}
	if dir, found := decisionlog.Find(path); found {
		return readDecisions(dir, opts)
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() || err != nil && strings.HasSuffix(strings.ToLower(path), ".npz") {
		return demos.ReadWith(path, opts)
	}
	return readMinari(ctx, path, opts)
}

// readMinari has Minari write an .npz from a folder or an id.
func readMinari(ctx context.Context, path string, opts demos.Options) (*demos.Data, error) {
	scratch, err := os.MkdirTemp("", "gymbridge-demos-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	converted := filepath.Join(scratch, "demos.npz")
	args, line := shim.Minari()
	python := exec.CommandContext(ctx, shim.Interpreter(opts.Python), append(args, path, converted)...)
	python.Stdin = bytes.NewReader(line)
	if output, err := python.CombinedOutput(); err != nil {
		if len(output) == 0 {
			output = fmt.Appendf(nil, "%v; give --python", err)
		}
		return nil, fmt.Errorf("is no .npz file, table or online run, so it is taken for a Minari dataset: %s", bytes.TrimSpace(output))
	}
	return demos.ReadWith(converted, opts)
}

// readDecisions reads the log of an online run.
func readDecisions(dir string, opts demos.Options) (*demos.Data, error) {
	log, err := decisionlog.Load(dir)
	if err != nil {
		return nil, fmt.Errorf("has a log that cannot be read: %w", err)
	}
	steps, episodes := 0, 0
	for e := range log.Episodes() {
		steps, episodes = steps+len(e.Actions), episodes+1
	}
	if episodes == 0 {
		return nil, fmt.Errorf("has no decision with both a reward and an outcome, among %d", log.Incomplete)
	}
	spec := spacesfile.Bare(log.Spec)
	if want := opts.Spec; want != nil {
		if !sameLayout(want.Observation, spec.Observation) || !sameLayout(want.Action, spec.Action) {
			return nil, fmt.Errorf("observes %v and acts in %v, but must fit %v and %v", spec.Observation, spec.Action, want.Observation, want.Action)
		}
		spec = *want
	} else if spec, err = opts.Sets.Apply(spec); err != nil {
		return nil, fmt.Errorf("does not give usable spaces: %w", err)
	}
	b := demos.NewBuilder(spec)
	b.Reserve(steps, episodes)
	var episode demos.Episode
	for e := range log.Episodes() {
		episode = demos.Episode{Observations: e.Observations, Actions: e.Actions, Rewards: e.Rewards, Probabilities: episode.Probabilities[:0], Terminated: e.Terminated}
		for _, logProb := range e.LogProbs {
			episode.Probabilities = append(episode.Probabilities, math.Exp(logProb))
		}
		if !e.First {
			episode.Gaps |= demos.LacksStart
		}
		if !e.Ended {
			episode.Gaps |= demos.LacksEnd
		}
		b.Add(episode)
	}
	data, err := b.Data()
	if err == nil && log.Incomplete > 0 {
		data.Notes = append(data.Notes, fmt.Sprintf("%d decisions are left out, since the log lacks their reward or what followed", log.Incomplete))
	}
	return data, err
}

// sameLayout reports whether the values of one space can be read as those of the other.
func sameLayout(a, b envs.Space) bool {
	return slices.EqualFunc(a.Leaves(), b.Leaves(), func(a, b envs.Leaf) bool {
		return features.SameLayout(a, b) && (a.Kind == envs.KindBox || features.SameBounds(a, b))
	})
}
