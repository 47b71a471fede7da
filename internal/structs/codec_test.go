package structs

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

var (
	derived envs.Space // the zero Space asks for the one that the type declares
	two     = envs.Discrete(2)
)

func unit(shape ...int) envs.Space { return envs.Box([]float64{-1}, []float64{1}, shape...) }

func dict(keys ...string) envs.Space {
	space := envs.Space{Kind: envs.KindDict, Keys: keys}
	for range keys {
		space.Parts = append(space.Parts, unit(1))
	}
	return space
}

func newCodec[O, A any](t *testing.T, observation, action envs.Space) *Codec[O, A] {
	t.Helper()
	c, err := New[O, A](observation, action)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encode[O any](t *testing.T, obs O, observation, action envs.Space) envs.Observation {
	t.Helper()
	c := newCodec[O, int](t, observation, action)
	flat := c.NewObservation()
	c.Encode(flat, &obs)
	return flat
}

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

type (
	gear  int8
	point struct{ Y, X float32 }
	clock struct{ Hour float32 }

	everything struct {
		Speed   float32       `json:"speed" gym:"low=0,high=50"`
		CPULoad [2][2]float64 `gym:"low=1 2 3 4"`
		Gear    gear          `gym:"a gear,n=3,start=-1"`
		Note    string        `gym:"-"`
		Dice    [2]uint16     `gym:"n=4 6, start=1"`
		Legal   [2]bool       `gym:"mask"`
		Queue   int32         `gym:"low=0,high=1000"`
		Wet     bool
		Lamps   [1][3]bool
		Screen  [2][2][1]uint8
		Bytes   [2]byte
		Route   [2]point
		cache   *int `gym:"-"`
		clock
	}
)

func TestTypesDeclareSpaces(t *testing.T) {
	space, got := newCodec[everything, bool](t, derived, derived).Observation, map[string]string{}
	for _, leaf := range space.Leaves() {
		got[leaf.Path] = leaf.String()
	}
	const free = "Box(-Inf, +Inf, shape=[1], float32)"
	wantEqual(t, got, map[string]string{
		`["speed"]`:    "Box(0, 50, shape=[1], float32)",
		`["cpu_load"]`: "Box([1 2 3 4], +Inf, shape=[2 2], float64)",
		`["a gear"]`:   "Discrete(3, start=-1)",
		`["dice"]`:     "MultiDiscrete([4 6], shape=[2], start=1)",
		`["queue"]`:    "Box(0, 1000, shape=[1], int32)",
		`["wet"]`:      "Discrete(2)",
		`["lamps"]`:    "MultiBinary([1 3])",
		`["screen"]`:   "Box(0, 255, shape=[2 2 1], uint8)",
		`["bytes"]`:    "Box(0, 255, shape=[2], uint8)",
		`["hour"]`:     free,

		`["route"][0]["x"]`: free, `["route"][0]["y"]`: free, `["route"][1]["x"]`: free, `["route"][1]["y"]`: free,
	})

	type push struct {
		Side int `gym:"n=3"`
	}
	c := newCodec[[4]float32, push](t, derived, derived)
	wantEqual(t, c.Observation.String()+c.Action.String(), "Box(-Inf, +Inf, shape=[4], float32)Discrete(3)")
}

func TestEncodeFollowsTheSortedKeys(t *testing.T) {
	obs := everything{
		Gear: -1, Bytes: [2]byte{200, 201}, CPULoad: [2][2]float64{{1, 2}, {3, 4.1}}, Dice: [2]uint16{4, 6}, clock: clock{9},
		Lamps: [1][3]bool{{true, false, true}}, Queue: 700, Route: [2]point{{X: 10, Y: 11}, {X: 12, Y: 13}}, Speed: 0.5, Wet: true,
		Screen: [2][2][1]uint8{{{5}, {6}}, {{7}, {255}}}, Legal: [2]bool{false, true}, Note: "unseen", cache: new(1),
	}
	wantEqual(t, encode(t, obs, derived, two), envs.Observation{
		Values: []float64{-1, 200, 201, 1, 2, 3, 4.1, 4, 6, 9, 1, 0, 1, 700, 10, 11, 12, 13, 0.5, 1},
		Pixels: []uint8{5, 6, 7, 255},
		Mask:   []bool{false, true},
	})
}

func TestTypesMatchGivenSpaces(t *testing.T) {
	type goal struct {
		DesiredGoal, TimeLeft float32
		Arm                   float64 `gym:"joint/0,low=-1"`
	}
	wantEqual(t, encode(t, goal{1, 2, 3}, dict("timeLeft", "joint/0", "desired_goal"), two).Values, []float64{2, 3, 1})

	type lander struct {
		At   point
		Fuel int
		Legs [2]bool
	}
	wantEqual(t, encode(t, lander{point{1, 2}, 3, [2]bool{true, false}}, unit(5), two).Values, []float64{1, 2, 3, 1, 0})

	blackjack := envs.Tuple(envs.Discrete(32), envs.Discrete(11), two)
	type hand struct {
		Sum, Dealer int
		Ace         bool
	}
	type cards struct {
		All [3]uint8 `gym:"n=32 11 2"`
	}
	wantEqual(t, encode(t, hand{20, 4, true}, blackjack, two).Values, []float64{20, 4, 1})
	wantEqual(t, encode(t, cards{[3]uint8{20, 4, 1}}, envs.Tuple(blackjack), two).Values, []float64{20, 4, 1})
	wantEqual(t, encode(t, [4]uint8{1, 2, 3, 4}, envs.Image(2, 2), two).Pixels, []uint8{1, 2, 3, 4})
	wantEqual(t, encode(t, 7, envs.Discrete(16), two).Values, []float64{7})
}

func TestDecodeFillsEveryKind(t *testing.T) {
	type order struct {
		Valves [2]bool
		Torque [2]float32 `gym:"low=-1,high=1"`
		Paint  [1][2]uint8
		Gear   gear    `gym:"n=3,start=-1"`
		Count  uint64  `gym:"low=0,high=9"`
		Angle  float64 `gym:"low=0,high=1"`
	}
	c := newCodec[float32, order](t, derived, derived)
	var got order
	good := []float64{0.1, 9, -1, 3, 255, 0.5, -0.25, 0, 1}
	wantEqual(t, c.Decode(&got, good), nil)
	wantEqual(t, got, order{[2]bool{false, true}, [2]float32{0.5, -0.25}, [1][2]uint8{{3, 255}}, -1, 9, 0.1})

	wantError(t, c.Decode(&got, good[1:]), "action has 8 values, but its space has 9")
	for at, bad := range map[int]struct {
		x    float64
		want string
	}{0: {math.NaN(), "Angle"}, 1: {1.5, "Count"}, 2: {-2, "Gear"}, 4: {256, "Paint"}, 5: {1e300, "Torque"}, 8: {2, "Valves"}} {
		action := append([]float64(nil), good...)
		action[at] = bad.x
		wantError(t, c.Decode(&got, action), "action field "+bad.want+" cannot be")
	}
}

func TestAMaskMirrorsItsAction(t *testing.T) {
	type order struct {
		Unit  int `gym:"n=3"`
		Force float32
		Fire  [2]bool
	}
	type legal struct {
		Unit [3]bool
		Fire [2][2]bool
	}
	type view struct {
		X     float32
		Legal legal `gym:"mask"`
	}
	c := newCodec[view, order](t, derived, derived)
	flat := c.NewObservation()
	c.Encode(flat, &view{Legal: legal{[3]bool{false, false, true}, [2][2]bool{{true, false}, {true, true}}}})
	wantEqual(t, flat.Mask, []bool{true, false, true, true, false, false, true}) // "fire" sorts before "unit"

	type flatMask struct {
		X     float32
		Legal [7]bool `gym:"mask"`
	}
	newCodec[flatMask, [2]int](t, derived, envs.MultiDiscrete(3, 4))
	newCodec[flatMask, struct {
		Unit  int `gym:"n=7"`
		Force float32
	}](t, derived, derived)
	_, err := New[flatMask, order](derived, derived)
	wantError(t, err, "field Legal is of type [7]bool, but its space is Dict(fire: ")
}

func observes[O any](space envs.Space) error {
	_, err := New[O, bool](space, derived)
	return err
}

func acts[A any](space envs.Space) error {
	_, err := New[float32, A](derived, space)
	return err
}

func TestMistakesNameTheField(t *testing.T) {
	type masked struct {
		X     float32
		Legal [3]bool `gym:"mask"`
	}
	type twoMasks struct {
		masked
		Again [3]bool `gym:"mask"`
	}
	type onlyMask struct {
		Legal [2]bool `gym:"mask"`
	}
	type intMask struct {
		X     float32
		Legal [2]int `gym:"mask"`
	}
	type renamed struct {
		A float32 `gym:"b"`
		B float32
	}
	type exact struct {
		A float32 `gym:"A"`
	}
	type bounded struct {
		A float32 `gym:"high=2"`
	}
	type choice struct {
		A int `gym:"n=3"`
	}
	type halfOpen struct {
		A int `gym:"low=0"`
	}
	_, maskedBox := New[masked, float32](derived, derived)
	for _, c := range []struct {
		err  error
		want string
	}{
		{observes[struct{ Name string }](derived), "observation field Name is of type string"},
		{observes[struct{ In struct{ List []float32 } }](derived), "field In.List is a slice with no limit"},
		{observes[struct{ Rows [2]struct{ P *int } }](derived), "field Rows[0].P is of type *int"},
		{observes[struct{ Z [2]complex64 }](derived), "field Z is of type [2]complex64"},
		{observes[*point](derived), "observation is of type *structs.point"},
		{observes[any](derived), "observation is of type interface {}"},
		{acts[map[string]int](derived), "action is of type map"},
		{observes[struct{ X, y float32 }](derived), "field y is unexported"},
		{observes[struct{ When time.Time }](derived), "field When.wall is unexported"},
		{observes[struct{ None [0]float32 }](derived), "field None is of type [0]float32; an array needs"},
		{observes[[1 << 20][1 << 20]struct{}](derived), "an array needs 1 to"},
		{observes[struct{ None struct{} }](derived), "field None is of type struct {}, which has no field"},
		{observes[struct{ Count int }](derived), "field Count is of type int, whose range is unknown"},
		{acts[uint8](derived), "action is of type uint8, whose range is unknown"},
		{observes[renamed](derived), `field B has the key "b", as observation field A does`},
		{acts[halfOpen](derived), "field A is of type int, which cannot hold"},

		{observes[point](dict("x", "y", "z")), `observation has no field for the key "z"`},
		{observes[point](dict("x", "z")), `field Y matches no single key among ["x" "z"]`},
		{observes[point](dict("x", "Y", "_y")), "field Y matches no single key"},
		{observes[struct{ AB, Ab, ABc float32 }](dict("ab")), `field Ab has the key "ab"`},
		{observes[struct{ AbC, Abc float32 }](dict("abc")), `field Abc matches the key "abc", as observation field AbC does`},
		{observes[exact](dict("a")), "field A matches no single key"},
		{observes[[2]float32](dict("x", "y")), "use a struct with a field for each key"},
		{observes[point](envs.Tuple(two, two, two)), "use a struct or an array of 3 parts"},
		{observes[point](unit(1)), "field X runs past the 1 numbers"},
		{observes[point](unit(4)), "observation has only 2 of the 4 numbers"},
		{observes[[2][3]uint8](envs.Image(3, 2)), "give it that shape"},
		{observes[[2][2]float32](envs.Image(2, 2)), "use uint8"},
		{observes[point](envs.MultiDiscrete(2, 2)), "field Y is of type float32, but its space is MultiDiscrete"},
		{observes[bounded](unit(1)), "field A has other bounds in its tag than the -1 to 1"},
		{observes[choice](two), "field A has other bounds"},
		{observes[choice](unit(1)), "field A has the tag of another kind"},
		{observes[float32](envs.Space{Kind: envs.KindBox}), "observation space has the dtype"},
		{acts[int](unit(1)), "use a float type"},
		{acts[bool](envs.Discrete(3)), "action is of type bool, which cannot hold the 0 to 2"},
		{acts[struct{ A, B int8 }](envs.MultiDiscrete(2, 200)), "field B is of type int8, which cannot hold"},

		{observes[masked](derived), "field Legal runs past the 2 numbers"},
		{observes[twoMasks](derived), "field Again is tagged as a mask"},
		{observes[struct{ In masked }](derived), "field In.Legal is tagged as a mask"},
		{observes[onlyMask](derived), "holds nothing but its mask"},
		{observes[intMask](derived), "field Legal is of type [2]int, but a mask is made of bools"},
		{acts[masked](derived), "action field Legal is tagged as a mask"},
		{maskedBox, "has no choices to forbid"},
	} {
		wantError(t, c.err, c.want)
	}
}

// tagged parses a struct that is made at run time, since go vet refuses some of the tags.
func tagged(value any, tag string) (*field, error) {
	member := reflect.StructField{Name: "F", Type: reflect.TypeOf(value), Tag: reflect.StructTag(tag)}
	return parse(reflect.StructOf([]reflect.StructField{member}), "observation")
}

func TestMalformedTagsAreErrors(t *testing.T) {
	for _, c := range []struct {
		value     any
		tag, want string
	}{
		{0.0, `gym:low=1`, "write it as"},
		{0.0, `gym: "low=1"`, "write it as"},
		{0.0, `json:"f",gym:"low=1"`, "write it as"},
		{0.0, `gym:"min=1"`, `"min=1" is no option`},
		{0.0, `gym:"low:1"`, `"low:1" is no option`},
		{0.0, `gym:"f,"`, `"" is no option`},
		{0.0, `gym:"f,mask=true"`, "is no option"},
		{0.0, `gym:"-,low=1"`, "takes no options"},
		{0.0, `gym:"low="`, "low needs a number"},
		{0.0, `gym:"low=0 high=1"`, "low needs a number"},
		{0.0, `gym:"high=nan"`, "high needs a number"},
		{0.0, `gym:"low=1,low=2"`, "gives low twice"},
		{0.0, `gym:"low=2,high=1"`, "low=2 above high=1"},
		{0.0, `gym:"n=2"`, "n is for integers"},
		{[3]float32{}, `gym:"low=1 2"`, "has 3 elements, but its tag lists 2"},
		{0, `gym:"n=0"`, "n must be a whole number"},
		{0, `gym:"n=2.5"`, "n must be a whole number"},
		{0, `gym:"start=1"`, "start needs n"},
		{0, `gym:"n=2,low=0"`, "but not both"},
		{0, `gym:"n=2,start=0.5"`, "cannot hold the 0.5"},
		{[3]int{}, `gym:"n=2 2 2,start=0 1"`, "n has 3 numbers, but start has 2"},
		{int8(0), `gym:"n=200"`, "cannot hold the 199"},
		{uint(0), `gym:"low=-1"`, "cannot hold the -1"},
		{true, `gym:"n=2"`, "takes no bounds"},
		{point{}, `gym:"low=0"`, "takes no bounds"},
		{[2]bool{}, `gym:"legal,mask"`, "a mask takes no name"},
	} {
		_, err := tagged(c.value, c.tag)
		wantError(t, err, "observation field F ")
		wantError(t, err, c.want)
	}
}

func FuzzTag(f *testing.F) {
	for _, text := range []string{"a,low=-inf 0,high=1e40", "n=2 3,start=-1", "low=3", "mask"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, value := range []any{[2]float32{}, [2]int8{}, uint8(0), true} {
			parsed, err := tagged(value, `gym:"`+text+`"`)
			if err != nil {
				continue
			}
			space, err := parsed.space()
			if err != nil || (envs.Spec{Observation: space, Action: two}).Validate() != nil {
				continue
			}
			if err := new(layout).match(parsed, space); err != nil {
				t.Errorf("%T does not match the space that it declares: %v", value, err)
			}
		}
	})
}
