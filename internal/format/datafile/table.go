package datafile

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/format/table"
)

// logTable is a table with a row for each step.
type logTable struct {
	*table.Table
	order
	roles     roles
	spec      envs.Spec
	hasSpaces bool // They were given, and do not come from the table.
	notes     []string

	seen, next, actions []field
	// numbers holds the values of the episode that is being built, or of the rows that are being compared.
	numbers []float64
}

// A piece is consecutive rows of one episode.
type piece struct {
	rows []int
	// These are the flags of its last row.
	terminated, truncated, done bool
	// broken means that its last row does not lead to the row that follows, and resumes that the piece before was broken.
	broken, resumes bool
	// skips means that the steps show such a break, so the rows are in order and some are missing.
	skips bool
}

func readTable(ctx context.Context, path string, opts demos.Options) (*demos.Data, error) {
	given, err := parseColumns(opts.Columns)
	if err != nil {
		return nil, err
	}
	t := &logTable{roles: roles{}, hasSpaces: opts.Spec != nil}
	if t.Table, err = table.Read(ctx, path, func(header []string) ([]*table.Column, error) { return t.roles.pick(header, given) }); err != nil {
		return nil, err
	}
	t.notef("The table's columns are: %v", t.roles)
	if t.hasSpaces {
		t.spec = *opts.Spec
	} else if t.spec, err = t.findSpec(opts.Sets); err != nil {
		return nil, err
	}
	if err := t.bind(); err != nil {
		return nil, err
	}
	pieces, err := t.pieces()
	if err != nil {
		return nil, err
	}
	t.findStepLimit(pieces)
	b := demos.NewBuilder(t.spec)
	b.Unit, b.Unordered = t.Unit, t.judgeBreaks(pieces)
	b.Reserve(len(t.Lines), len(pieces))
	var episode demos.Episode
	for _, p := range pieces {
		if err := t.fill(&episode, p); err != nil {
			return nil, err
		}
		b.Add(episode)
	}
	data, err := b.Data()
	if err == nil {
		data.Notes = append(t.notes, data.Notes...)
	}
	return data, err
}

func (t *logTable) notef(format string, args ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

func (t *logTable) bind() (err error) {
	seen, next, actions := t.roles["observation"], t.roles["next_observation"], t.roles["action"]
	if t.seen, err = bind("observation", seen, namesOf(seen), t.spec.Observation); err != nil {
		return err
	}
	if t.actions, err = bind("action", actions, namesOf(actions), t.spec.Action); err != nil {
		return err
	}
	if next != nil {
		if t.next, err = bind("next_observation", next, namesOf(seen), t.spec.Observation); err != nil {
			return err
		}
	}
	options := 0
	for _, n := range t.spec.Action.Options() {
		options += n
	}
	if n := width(t.roles["mask"]); n > 0 && n != options {
		return fmt.Errorf("has %d values for the mask, but %v has %d choices; give one for each, or add --column mask=none", n, t.spec.Action, options)
	}
	for _, c := range t.roles["categories"] {
		if !slices.Contains(seen, c) && !slices.Contains(actions, c) {
			return fmt.Errorf("has the categories %s, which are no observation and no action; leave them out", c.Name)
		}
	}
	return nil
}

func (t *logTable) has(roles ...string) bool {
	return slices.ContainsFunc(roles, func(role string) bool { return t.roles[role] != nil })
}

// pieces cuts the streams where their flags end an episode, and where a row does not lead to the next.
func (t *logTable) pieces() (pieces []piece, err error) {
	if err := t.findOrder(); err != nil {
		return nil, err
	}
	oneStep := !t.hasIDs && !t.has("terminated", "truncated", "done", "next_observation")
	if oneStep {
		t.notef("The table marks no episodes, so each row counts as an episode of one step; if an action affects later rows, name the column episode or done")
		t.counted = false
	} else if !t.hasIDs && !t.has("next_observation") {
		t.notef("The table has no ids of episodes, so each row is taken to lead to the next; if episodes are interleaved, name the column episode")
	}
	incomplete, flags := 0, [...][]*table.Column{t.roles["terminated"], t.roles["truncated"], t.roles["done"]}
	var set []bool
	for _, rows := range t.streams {
		var p piece
		for i, first := 0, 0; i < len(rows); i++ {
			if i == first && t.lacksStart(rows, i) {
				p.resumes, incomplete = true, incomplete+1
			}
			for role, flag := range [...]*bool{&p.terminated, &p.truncated, &p.done} {
				set, err = t.flags(set[:0], flags[role], rows[i])
				if *flag = slices.Contains(set, true); err != nil {
					return nil, err
				}
			}
			p.terminated = p.terminated || oneStep
			ends := p.terminated || p.truncated || p.done || i == len(rows)-1
			p.skips = !ends && t.skips(rows[i], rows[i+1])
			if p.broken = p.skips || !ends && !t.leadsTo(rows[i], rows[i+1]); ends || p.broken {
				p.rows, first = rows[first:i+1], i+1
				// Where nothing else ends an episode, the last row of its id does.
				p.done = p.done || ends && t.hasIDs && !t.has("terminated", "done") && !p.truncated
				pieces, p = append(pieces, p), piece{resumes: p.broken}
			}
		}
	}
	if incomplete > 0 {
		t.notef("The column %s shows missing or repeated rows in %d places, so their episodes have no return, and no step is taken to lead across them", t.roles.one("step").Name, incomplete)
	}
	return pieces, nil
}

// hasNext reports whether a row has its next observation, which the last row of an episode often lacks.
func (t *logTable) hasNext(row int) bool {
	return slices.ContainsFunc(t.next, func(f field) bool {
		if f.Cell(row) != nil {
			return true
		}
		_, isName := f.codes[f.Label(row)]
		return isName || !table.IsMissing(f.Label(row))
	})
}

// leadsTo is false if a row's next observation is not the observation of another. A faulty cell gets its error later.
func (t *logTable) leadsTo(row, following int) bool {
	if !t.hasNext(row) {
		return true
	}
	t.numbers = t.numbers[:0]
	next, _ := t.take(t.next, row)
	seen, _ := t.take(t.seen, following)
	return slices.EqualFunc(next, seen, func(a, b float64) bool { return float32(a) == float32(b) })
}

// findStepLimit looks for timeouts among the ends that are only marked as done.
func (t *logTable) findStepLimit(pieces []piece) {
	if t.has("terminated", "truncated") {
		return
	} else if t.hasIDs && !t.has("done") {
		t.notef("The table does not say how its episodes end, so they count as terminated, unless at the step limit; if some were cut off, name the column terminated")
	}
	var lengths []int
	for _, p := range pieces {
		lengths = append(lengths, len(p.rows))
	}
	if limit, note := demos.StepLimit(lengths); limit > 0 && !t.hasSpaces {
		t.spec.MaxSteps, t.notes = limit, append(t.notes, note)
	}
}

// judgeBreaks says why the rows are no episodes end to end, if they are not. In a table without
// ids or timeouts, a few rows that do not lead to the next are the timeouts.
func (t *logTable) judgeBreaks(pieces []piece) (unordered string) {
	const shortestEpisodes = 20 // on average
	breaks := 0
	for _, p := range pieces {
		if p.broken && !p.skips {
			breaks++
			unordered = cmp.Or(unordered, fmt.Sprintf("%s %d does not lead to the following one", t.Unit, t.Lines[p.rows[len(p.rows)-1]]))
		}
	}
	if breaks*shortestEpisodes > len(t.Lines) {
		return unordered
	}
	for i := 0; i < len(pieces) && !t.hasIDs && !t.counted && !t.has("truncated"); i++ {
		p := &pieces[i]
		p.truncated, p.broken, p.resumes = p.truncated || p.broken, false, false
	}
	return ""
}

// take returns a row's value of a space, which it adds to t.numbers.
func (t *logTable) take(fields []field, row int) (values []float64, err error) {
	first := len(t.numbers)
	if t.numbers, err = t.values(t.numbers, fields, row); err != nil {
		return nil, err
	}
	return t.numbers[first:], nil
}

// fill makes e the episode of a piece. It reuses the memory of the episode before.
func (t *logTable) fill(e *demos.Episode, p piece) (err error) {
	*e = demos.Episode{Observations: e.Observations[:0], Actions: e.Actions[:0], Rewards: e.Rewards[:0], Probabilities: e.Probabilities[:0], Lines: e.Lines[:0]}
	t.numbers = t.numbers[:0]
	for _, row := range p.rows {
		if err := t.addStep(e, row); err != nil {
			return err
		}
	}
	atLimit := len(p.rows) == t.spec.MaxSteps
	e.Terminated = p.terminated || p.done && !p.truncated && !t.has("terminated") && (!atLimit || t.has("truncated"))
	// With ids and only the terminations, an episode that has none was cut off.
	cutOff := t.hasIDs && !t.has("truncated", "done") && !p.broken
	if !p.terminated && !p.truncated && !p.done && !atLimit && !cutOff {
		e.Gaps |= demos.LacksEnd
	}
	if p.resumes {
		e.Gaps |= demos.LacksStart
	}
	last := envs.Observation{Values: e.Observations[len(p.rows)-1].Values}
	if row := p.rows[len(p.rows)-1]; t.hasNext(row) {
		last.Values, err = t.take(t.next, row)
	} else {
		e.Gaps |= demos.LacksLastObservation
	}
	e.Observations = append(e.Observations, last)
	return err
}

func (t *logTable) addStep(e *demos.Episode, row int) error {
	seen, seenErr := t.take(t.seen, row)
	mask, maskErr := t.flags(nil, t.roles["mask"], row)
	action, actionErr := t.take(t.actions, row)
	if err := cmp.Or(seenErr, maskErr, actionErr); err != nil {
		return err
	}
	e.Observations, e.Actions, e.Lines = append(e.Observations, envs.Observation{Values: seen, Mask: mask}), append(e.Actions, action), append(e.Lines, t.Lines[row])
	if c := t.roles.one("reward"); c != nil {
		reward, err := t.number(c, row)
		if e.Rewards = append(e.Rewards, reward); err != nil {
			return err
		}
	}
	if c := t.roles.one("probability"); c != nil {
		p, err := t.number(c, row)
		if e.Probabilities = append(e.Probabilities, p); err != nil {
			return err
		} else if !demos.IsProbability(p, t.spec.Action) {
			return t.Errorf(c, row, ", but the probability of an action that was taken is above 0 and at most 1; mend it, or add --column probability=none")
		}
	}
	return nil
}
