package wire

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gymbridge/gymbridge/envs"
)

func allocated(call func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func inLittleMemory(t *testing.T, call func() error) (err error) {
	t.Helper()
	if n := allocated(func() { err = call() }); n > 256<<10 {
		t.Errorf("it allocated %d bytes", n)
	}
	return err
}

func wantMalformed(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), text) {
		t.Errorf("want a malformed message and %q, got %v", text, err)
	}
}

func TestFrameThatLies(t *testing.T) {
	read := func(declared uint32, rest io.Reader) error {
		return inLittleMemory(t, func() error {
			_, err := ReadFrame(io.MultiReader(bytes.NewReader(le.AppendUint32(nil, declared)), rest), nil)
			return err
		})
	}
	wantMalformed(t, read(MaxMessage+1, iotest.ErrReader(errors.New("it read on"))), "limit of 256 MiB")
	for _, sent := range []string{"", "a little"} {
		same(t, read(MaxMessage, strings.NewReader(sent)), io.ErrUnexpectedEOF)
	}
}

func TestFramesInPieces(t *testing.T) {
	var stream, buf []byte
	messages := []string{"a", "", strings.Repeat("long", 50_000), "b"}
	for _, message := range messages {
		stream = append(le.AppendUint32(stream, uint32(len(message))), message...)
	}
	r := iotest.HalfReader(bytes.NewReader(stream))
	for _, want := range messages {
		var err error
		buf, err = ReadFrame(r, buf)
		must(t, err)
		same(t, string(buf), want)
	}
	_, err := ReadFrame(r, buf)
	same(t, err, io.EOF)
}

func TestTooManyValues(t *testing.T) {
	frame, err := NewEncoder().Message(TypeOpen, make([]struct{}, maxValues))
	must(t, err)
	wantMalformed(t, inLittleMemory(t, func() error { return decodeAny(frame[HeaderSize:]) }), "more than 262144 values")
}

func TestStepRepliesOfTheWrongForm(t *testing.T) {
	c := NewCodec(envs.Spec{Observation: envs.MultiBinary(1), Action: envs.Discrete(2)})
	const (
		obs, reward, no, yes = "\x92\xc4\x01\x01\xc0", "\xc4\x08" + "12345678", "\xc4\x01\x00", "\xc4\x01\x01"
		going                = "\x98" + obs + reward + no + no
	)
	decode := func(body string) error {
		return inLittleMemory(t, func() error {
			d := NewDecoder()
			must(t, d.Reply([]byte("\x92\xa4step"+body), TypeStep))
			return d.Results(c, make([]envs.Result, 1), make([]envs.Observation, 1))
		})
	}
	must(t, decode(going+"\xc0\xc0\x92\x91\xa1k"+reward+"\x91\xc0"))
	for body, want := range map[string]string{
		"\xdd\xff\xff\xff\xff":                     "declares a length",
		"\x98\x92\xc6\xff\xff\xff\xff\xc0":         "declares a length",
		"\x98\x92\xc4\x01\x01\xc6\xff\xff\xff\xff": "declares a length",
		going + "\xc0\xc0\x92\xdd\xff\xff\xff\xff": "declares a length",
		"\x90":                                                 "0 elements, not 8",
		"\x98\x92\xc4\x00\xc0" + reward:                        "an observation has 0 bytes",
		"\x98" + obs + "\xc0" + no + no:                        "rewards has 0 bytes, not 8",
		"\x98" + obs + reward + reward + no:                    "terminated has 8 bytes, not 1",
		"\x98" + obs + reward + no + "\xc4\x00":                "truncated has 0 bytes, not 1",
		"\x98" + obs + reward + yes + no + "\xc0\xc0\xc0\xc0":  "an observation has 0 elements",
		going + "\xc0" + obs + "\xc0\xc0":                      "has 1 bytes, but its space takes 0",
		going + yes + "\xc0\xc0\xc0":                           "skips a step",
		going + "\xc0\xc0\x92\x92\xa1k\xa1l" + reward + "\xc0": "more keys than values",
		going + "\xc0\xc0\x92\x90" + reward + "\xc0":           "infos has 8 bytes, not 0",
		going + "\xc0\xc0\xc0\x90":                             "goal_infos has 0 elements",
		going + "\xc0\xc0\xc0\xc0\xc0":                         "1 bytes follow",
		going + "\xc0\xc0\xc0":                                 "ends too soon",
	} {
		wantMalformed(t, decode(body), want)
	}
}

func TestSpacesThatLie(t *testing.T) {
	bit := flatten(nil, envs.Discrete(2))
	deep := envs.Discrete(2)
	for range MaxNesting + 1 {
		deep = envs.Tuple(deep)
	}
	for want, nodes := range map[string][]node{
		"lacks parts":         {{Kind: envs.KindTuple, Parts: 1 << 30}, bit[0]},
		"left over":           {bit[0], bit[0]},
		"nested more than 32": flatten(nil, deep),
		"whole float64s":      {{Kind: envs.KindBox, Low: []byte{1}}},
		"has the shape":       flatten(nil, envs.Image(1<<20, 1<<20)),
		"has the dtype":       {{Kind: envs.KindBox, DType: "object"}},
	} {
		err := inLittleMemory(t, func() error {
			_, err := Opened{Observation: nodes, Action: bit}.Spec()
			return err
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	_, err := Picture{Height: 1 << 30, Width: 1 << 30, RGB: []byte{1, 2, 3}}.Image()
	wantMalformed(t, err, "has 3 bytes")
}

func TestInventedInfoKeysAreForgotten(t *testing.T) {
	c, e, d := NewCodec(demo), NewEncoder(), NewDecoder()
	got := make([]envs.Result, 1)
	for i := range 3 * maxInfoKeys {
		info := map[string]float64{string(rune(i)): 1}
		frame, err := e.Results(c, []envs.Result{{Step: envs.Step{Observation: demoObservation(0, 0), Info: info}}})
		must(t, err)
		must(t, d.Reply(frame[HeaderSize:], TypeStep))
		must(t, d.Results(c, got, nil))
		same(t, got[0].Info, info)
	}
	if len(d.keys) > maxInfoKeys {
		t.Errorf("it keeps %d keys", len(d.keys))
	}
}

// FuzzDecoder reads a message in every way. None may panic, or use memory out
// of proportion to the input.
func FuzzDecoder(f *testing.F) {
	v := readVectors(f)
	for _, frame := range v.Frames {
		f.Add([]byte(frame))
		f.Add([]byte(frame[HeaderSize:]))
	}
	for _, message := range v.Malformed {
		f.Add([]byte(message))
	}
	c := NewCodec(demo)
	readers := []func(*Decoder) error{
		func(d *Decoder) error { return d.Body(new([]uint64)) },
		func(d *Decoder) error { return d.Body(new(Error)) },
		func(d *Decoder) error { return d.Observations(c, make([]envs.Observation, 2)) },
		func(d *Decoder) error { return d.Results(c, make([]envs.Result, 2), make([]envs.Observation, 2)) },
		func(d *Decoder) error {
			actions, err := d.Actions(c, nil, 2)
			_ = c.CheckActions(actions, 2)
			return err
		},
		func(d *Decoder) error {
			var request Open
			err := d.Body(&request)
			_ = NormalizeArgs(new(envs.Args(request.Args)))
			return err
		},
		func(d *Decoder) error {
			var picture Picture
			err := d.Body(&picture)
			_, _ = picture.Image()
			return err
		},
		func(d *Decoder) error {
			var opened Opened
			err := d.Body(&opened)
			if spec, err := opened.Spec(); err == nil {
				NewCodec(spec).Fits(1)
			}
			return err
		},
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		used := allocated(func() {
			if message, err := ReadFrame(bytes.NewReader(data), nil); err == nil {
				data = message
			}
			d := NewDecoder()
			for _, read := range readers {
				_, err := d.Begin(data)
				if err == nil {
					err = read(d)
				}
				if err != nil && !errors.Is(err, ErrMalformed) {
					t.Errorf("got %v", err)
				}
			}
		})
		if used > 1<<20+2000*uint64(len(data)) {
			t.Errorf("%d bytes took %d", len(data), used)
		}
	})
}
