package datafile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/format/spacesfile"
)

// describe spells out the spaces, the return and each step whose outcome is known. An episode ends in T if it terminated.
func describe(d *demos.Data) string {
	text := &strings.Builder{}
	fmt.Fprint(text, d.Spec().Observation, " ", d.Spec().Action)
	if mean := d.MeanReturn(); mean != nil {
		fmt.Fprint(text, " return ", *mean)
	}
	var obs, next envs.Observation
	for e := range d.Episodes() {
		fmt.Fprint(text, " |")
		for row := e.First; row < e.First+e.Known(); row++ {
			d.Observation(&obs, row)
			fmt.Fprintf(text, " %v%v%v", obs.Values, d.Action(nil, row), d.Reward(row))
			if d.HasProbabilities() {
				fmt.Fprint(text, "@", d.Probability(row))
			}
			if d.Outcome(&next, row) {
				fmt.Fprint(text, "T")
			} else {
				fmt.Fprint(text, next.Values)
			}
		}
	}
	return strings.ReplaceAll(text.String(), "Box(-Inf, +Inf, shape=[1], float32)", "Number")
}

func readText(t *testing.T, text string, opts demos.Options) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "log.csv")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	data, err := Open(t.Context(), path, opts)
	if err != nil {
		return err.Error()
	}
	return describe(data)
}

func TestLayouts(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"one-step rows": {"obs,action,reward,propensity\n1,b,5,0.5\n2,a,7,0.25\n", "Number Discrete(2) return 6 | [1][1]5@0.5T | [2][0]7@0.25T"},
		"interleaved and out of order": {
			"episode,step,obs,action,reward\n9007199254740993,1,2,0,1\n9007199254740992,0,5,1,4\n9007199254740993,0,1,1,1\n",
			"Number Discrete(2) return 3 | [1][1]1[2] [2][0]1T | [5][1]4T",
		},
		"ids and terminations": {"episode,obs,action,reward,terminated\na,1,0,1,0\nb,5,1,4,1\na,2,1,1,0\n", "Number Discrete(2) return 3 | [1][0]1[2] | [5][1]4T"},
		"an unfinished tail":   {"obs,action,reward,done\n1,0,3,1\n2,1,1,0\n3,1,1,0\n", "Number Discrete(2) return 3 | [1][0]3T | [2][1]1[3]"},
		"a timeout":            {"obs,action,reward,next_obs,done,truncated\n1,0,3,7,1,1\n2,1,1,,1,0\n", "Number Discrete(2) return 2 | [1][0]3[7] | [2][1]1T"},
		"shuffled transitions": {"obs,action,reward,next_obs,terminated\n2,1,1,3,1\n1,0,1,2,0\n5,0,1,6,0\n", "Number Discrete(2) | [2][1]1T | [1][0]1[2] | [5][0]1[6]"},
		"a step is missing": {
			"episode,step,obs,action,reward\na,0,1,0,1\na,1,2,0,1\na,3,4,1,1\na,4,5,1,1\nb,0,7,0,3\nb,1,8,0,3\nc,1,9,0,9\n",
			"Number Discrete(2) return 6 | [1][0]1[2] | [4][1]1[5] [5][1]1T | [7][0]3[8] [8][0]3T | [9][0]9T",
		},
		"times are no count": {"episode,step,obs,action,reward\na,0,1,0,1\na,5,2,1,1\nb,2,7,0,4\n", "Number Discrete(2) return 3 | [1][0]1[2] [2][1]1T | [7][0]4T"},
		"only the steps show a timeout": {
			"step,obs,action,reward,terminated\n0,1,0,1,0\n1,2,0,1,0\n0,5,1,2,0\n1,6,1,2,1\n", "Number Discrete(2) return 3 | [1][0]1[2] | [5][1]2[6] [6][1]2T",
		},
		"a bandit's times": {"step,obs,action,reward\n7,1,0,1\n3,2,1,3\n", "Number Discrete(2) return 2 | [1][0]1T | [2][1]3T"},
		"numbered columns and lists": {
			"obs_10,obs_2,action,reward\n10,2,\"[0.5 2.5]\",1\n10,2,\"[1.5, 3]\",1\n",
			"Box(-Inf, +Inf, shape=[2], float32) Box([0.5 2.5], [1.5 3], shape=[2], float32) return 1 | [2 10][0.5 2.5]1T | [2 10][1.5 3]1T",
		},
		"categories": {"obs_0,obs_1,action,reward\nNA,3,1,1\nEU,4,2,1\n", "Dict(obs_0: Discrete(2), obs_1: Number) Discrete(2, start=1) return 1 | [1 3][1]1T | [0 4][2]1T"},
		"masks":      {"obs,action,reward,mask_0,mask_1,mask_2\n1,1,1,0,1,1\n", "Number Discrete(3) return 1 | [1][1]1T"},
	} {
		if got := readText(t, c.text, demos.Options{}); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAFileAsPeopleSaveItReadsAsACleanOne(t *testing.T) {
	const clean = "queue len,move,gain,done\n0.5,up,-1.25,0\n1.5,down,2,1\n"
	opts := demos.Options{Columns: envs.Args{"observation": "queue len", "action": "move", "reward": []any{"gain"}}}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	const want = "Number Discrete(2) return 0.75 | [0.5][1]-1.25[1.5] [1.5][0]2T"
	for _, text := range []string{
		clean, utf16, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), "# " + clean,
		"sep=;\nMoves in \"May\";;;\n\nQueue_Len;Move;Gain;Done;\n0,5;up;−1,25;FALSE;\n;;;;\n1,5;down;2;TRUE;",
		",done, gain, move, queue len\n0,no, -1.25, \"up\" , 0.5\n,done, gain, move, queue len\n1,yes, 2.0, down, 15e-1\n",
	} {
		if got := readText(t, strings.Replace(text, `"up" `, `"up"`, 1), opts); got != want {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestRefusalsNameTheCauseAndTheLine(t *testing.T) {
	for rows, want := range map[string]string{
		"1,0,1\n\n,1,1":             "has no value in line 4 of the column obs",
		"1,0,1\n2,1,NaN":            `has "NaN" in line 3 of the column reward`,
		"1,0,1\nx,1,1":              `has "x" in line 3 of the column obs, which needs a plain number`,
		"12%,0,1":                   `has "12%" in line 2`,
		"\"1,234\",0,1":             `"1,234" in line 2, whose comma may be`,
		"\"1,25\",0,1\n1.234,1,1":   `has both "1,25" in line 2 and "1.234" in line 3`,
		"1,5,0,1":                   "has 4 cells in line 2, but 3 names",
		"1,0":                       "has 2 cells in line 2",
		"1,\"0,1":                   "line 2",
		"1,Up,1\n1,up,1":            `has "up" in line 3 of the column action, and "Up" elsewhere`,
		"1,up.,1\n1,up,1":           `and "up." elsewhere`,
		"1,caf\xe9,1":               "not UTF-8",
		"1,3,1\n1,900,1":            "may be choices or amounts",
		"\"[1, 2]\",0,1\n[1],1,1":   "1 numbers, not 2",
		"":                          "no rows",
		"1,0,1\n1,,1":               "has no value in line 3 of the column action",
		"1,0,1\n1e39,1,1\n2,1,1\n ": "in line 3 of the column obs, which is outside",
	} {
		if got := readText(t, "obs,action,reward\n"+rows, demos.Options{}); !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", rows, got, want)
		}
	}
	for want, columns := range map[string]envs.Args{
		`no column "speed" for the observation; its header has: a, b, c`: {"observation": "speed", "action": "b"},
		"the nearest is reward":                  {"rewards": "c"},
		"both as observation and as action":      {"observation": "*", "action": "b"},
		"has no column for the observation":      {"action": "b"},
		`"2" in line 2 of the column c, but the`: {"observation": "a", "action": "b", "probability": "c"},
		"needs true or false":                    {"observation": "a", "action": "b", "done": "c"},
	} {
		if got := readText(t, "a,b,c\n0,1,2\n", demos.Options{Columns: columns}); !strings.Contains(got, want) {
			t.Errorf("%v gives %q, want %q", columns, got, want)
		}
	}
}

func TestGivenSpacesFixTheCategoriesAndTheirOrder(t *testing.T) {
	spec, err := spacesfile.Parse([]byte("observation: {kind: Dict, spaces: {load: {kind: Box}, region: {kind: Discrete, names: [us, eu, asia]}}}\naction: {kind: Discrete, n: 2}"))
	if err != nil {
		t.Fatal(err)
	}
	opts := demos.Options{Spec: &spec, Columns: envs.Args{"observation": "region,load"}}
	for rows, want := range map[string]string{
		"asia,7,1,1,1,1": "| [7 2][1]1T",
		"mars,7,1,1,1,1": `"mars" in line 2 of the column region, which needs one of: us, eu, asia`,
		"eu,7,0.5,1,1,1": "outside Discrete(2)",
		"eu,7,1,1,1,0":   "in line 2: action_masks forbids the action",
	} {
		if got := readText(t, "region,load,action,reward,mask0,mask1\n"+rows, opts); !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", rows, got, want)
		}
	}
}

func TestLongEpisodesOfOneLengthTimedOut(t *testing.T) {
	episode := strings.Repeat("1,0,1,0\n", 99) + "2,0,1,1\n"
	if got := readText(t, "obs,action,reward,done\n"+strings.Repeat(episode, 3)+"3,0,1,1\n", demos.Options{}); strings.Count(got, "T") != 1 {
		t.Errorf("%d episodes terminated, want only the short one", strings.Count(got, "T"))
	}
}

func TestInterleavedEpisodesWithoutIDsAreRefused(t *testing.T) {
	const text = "session,step,obs,action,reward,done\na,0,1,0,1,0\na,1,2,0,1,0\na,2,3,0,1,0\nb,0,5,1,1,0\na,3,4,0,1,1\nb,1,6,1,1,1\n"
	if got := readText(t, text, demos.Options{}); !strings.Contains(got, "in line 5 of the column step") || !strings.Contains(got, "--column episode=") {
		t.Errorf("got %s", got)
	}
}

func TestALaterTableMayHaveItsColumnsInAnotherOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "first.csv")
	if err := os.WriteFile(path, []byte("x_load,x_age,do_steer,do_push,reward\n1,2,0.5,3.5,1\n1,2,1.5,4.5,1\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	opts := demos.Options{Columns: envs.Args{"observation": "x_*", "action": "do_*"}}
	first, err := Open(t.Context(), path, opts)
	if err != nil {
		t.Fatal(err)
	}
	opts.Spec = new(first.Spec())
	if got := readText(t, "x_age,x_load,do_push,do_steer,reward\n2,1,3.5,0.5,1\n", opts); !strings.HasSuffix(got, "| [1 2][0.5 3.5]1T") {
		t.Errorf("got %s", got)
	}
}

func TestCategoriesThatAreNumbersKeepTheirValuesOrTheirOrder(t *testing.T) {
	opts := demos.Options{Columns: envs.Args{"categories": "obs,action"}}
	const want = "Dict(obs: Discrete(11, start=2)) Discrete(3) return 1 | [12][2]1T | [2][0]1T | [10][1]1T"
	if got := readText(t, "obs,action,reward\n12,100,1\n2,5,1\n10,20,1\n", opts); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// The rows fill several batches, so each column keeps its state from one to the next.
func TestLongTable(t *testing.T) {
	const rows = 30_000
	var text, want strings.Builder
	for row := range rows {
		fmt.Fprintf(&text, "%d,5;%s;%d\n", row, []string{"caf\u00e9", "tea", "cafe\u0301"}[row%3], row%2)
		fmt.Fprintf(&want, " | [%d.5][%d]%dT", row, row%3%2, row%2)
	}
	table := "obs;action;reward\n" + text.String()
	if got := readText(t, table, demos.Options{}); got != "Number Discrete(2) return 0.5"+want.String() {
		t.Errorf("read %.200s", got)
	}
	if got, want := readText(t, table+"1;tea;0.25\n1.5;tea;0\n", demos.Options{}), `has both "0,5" in line 2 and "0.25" in line 30002`; !strings.HasPrefix(got, want) {
		t.Errorf("got %.200s, want %s", got, want)
	}
}
