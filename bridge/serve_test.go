package bridge_test

import (
	"errors"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// nested is a Go env with a nested observation, a mask, and faults on request.
type nested struct {
	fault string
	t     float64
}

var nestedCloses atomic.Int64

func init() {
	envs.Register("Nested-v0", func(args envs.Args) (envs.Env, error) {
		env := &nested{}
		return env, args.Read(map[string]any{"fault": &env.fault})
	})
}

func (*nested) Spec() envs.Spec {
	return envs.Spec{MaxSteps: 3, Action: envs.Discrete(3), Observation: envs.Dict(map[string]envs.Space{
		"eye":  envs.Image(1, 2, 1),
		"body": envs.Tuple(envs.Box([]float64{0}, []float64{9}), envs.MultiDiscrete(3, 4), envs.MultiBinary(1)),
	})}
}

func (n *nested) observe(action float64) envs.Observation {
	return envs.Observation{Values: []float64{n.t, action, 3, 1}, Pixels: []uint8{7, 255}, Mask: []bool{true, n.t > 0, true}}
}

func (*nested) Seed(uint64)       {}
func (*nested) Draw() image.Image { return image.NewGray(image.Rect(1, 1, 5, 3)) }
func (*nested) Close() error      { nestedCloses.Add(1); return nil }

func (n *nested) Reset() (envs.Observation, error) {
	n.t = 0
	return n.observe(0), nil
}

func (n *nested) Step(action []float64) (envs.Step, error) {
	switch n.t++; n.fault {
	case "print":
		fmt.Println("printed in step")
	case "panic":
		panic("out of fuel")
	case "error":
		return envs.Step{}, errors.New("out of fuel")
	case "hang":
		time.Sleep(time.Hour)
	case "exit":
		os.Exit(9)
	}
	return envs.Step{Observation: n.observe(action[0]), Reward: 0.5, Info: map[string]float64{"t": n.t}}, nil
}

func TestServedGoEnvsMatchLocalOnes(t *testing.T) {
	url, _ := serveGo(t, bridge.ServeOptions{MaxConnections: 4 * len(envs.IDs())})
	for _, id := range envs.IDs() {
		local, err := envs.MakeVector(id, nil, 3)
		must(t, err)
		if local.Spec().IsGame() {
			continue // The tests of games serve those.
		}
		remote := open(t, bridge.Options{Env: id, Envs: 3, Workers: 2, Remotes: []string{url}, Render: true})
		if trace(t, remote, 250) != trace(t, local, 250) {
			t.Errorf("%s differs when served", id)
		}
		want, err := local.(envs.Renderer).Render(t.Context())
		must(t, err)
		if got, err := remote.Render(t.Context()); err != nil || got.Bounds().Size() != want.Bounds().Size() {
			t.Errorf("%s: rendering gave %v", id, err)
		}
	}
}

func TestServerOutlivesFaultyGoEnvs(t *testing.T) {
	for fault, want := range map[string][]string{"panic": {"panicked: out of fuel", "serve_test.go"}, "error": {"env 0, step 1: out of fuel"}} {
		url, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"Nested-v0"}, Args: envs.Args{"fault": fault}})
		for range 2 {
			v := open(t, bridge.Options{Env: "Nested-v0", Remotes: []string{url}})
			wantFailure(t, run(t.Context(), v, 1), append(want, url)...)
		}
	}
}

func TestStoppedServerClosesEnvs(t *testing.T) {
	url, stop := serveGo(t, bridge.ServeOptions{Envs: []string{"Nested-v0"}})
	v := open(t, bridge.Options{Env: "Nested-v0", Envs: 3, Remotes: []string{url}})
	before := nestedCloses.Load()
	stop()
	if closed := nestedCloses.Load() - before; closed != 3 {
		t.Errorf("%d envs were closed", closed)
	}
	wantFailure(t, run(t.Context(), v, 1), url, "the server was stopped")
}

func TestServerPingsAnIdleClientThatNeverAnswers(t *testing.T) {
	usual := *bridge.PingEvery
	*bridge.PingEvery = time.Millisecond
	defer func() { *bridge.PingEvery = usual }()
	url, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"CartPole-v1"}})
	conn, _, err := websocket.DefaultDialer.Dial(url, nil)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	wantReply := func(kind wire.Type) {
		_, reply, err := conn.ReadMessage()
		must(t, err)
		must(t, wire.NewDecoder().Reply(reply, kind))
	}
	must(t, conn.WriteMessage(websocket.BinaryMessage, message(t, wire.TypeOpen, wire.Open{Protocol: wire.Version, Envs: 1})))
	wantReply(wire.TypeOpen)
	pings := 0
	conn.SetPingHandler(func(string) error {
		if pings++; pings != 3 {
			return nil
		}
		return conn.WriteMessage(websocket.BinaryMessage, message(t, wire.TypeReset, nil))
	})
	wantReply(wire.TypeReset)
}

func TestServeRefusesWrongCalls(t *testing.T) {
	file := func(text string) string { return write(t, filepath.Join(t.TempDir(), "file"), text) }
	for _, c := range []struct {
		want string
		opts bridge.ServeOptions
	}{
		// The bad certificate is found next, so these never listen, even with a broken guard.
		{"needs a token", bridge.ServeOptions{Listen: ":0", CertFile: file("")}},
		{"needs a token", bridge.ServeOptions{Listen: "0.0.0.0:0", CertFile: file("")}},
		{"needs a token", bridge.ServeOptions{Listen: "[::]:0", CertFile: file("")}},
		{"--cert and --key", bridge.ServeOptions{Listen: ":0", CertFile: file(""), TokenFile: file("secret")}},
		{"HOST:PORT", bridge.ServeOptions{Listen: "8765"}},
		{"not empty", bridge.ServeOptions{TokenFile: file(" \n")}},
		{"one line of ASCII", bridge.ServeOptions{TokenFile: file("\xff\xfea\x00")}},
		{"cannot read the token", bridge.ServeOptions{TokenFile: filepath.Join(t.TempDir(), "absent")}},
		{"--cert and --key", bridge.ServeOptions{CertFile: file("")}},
		{"no native env", bridge.ServeOptions{Envs: []string{"Absent-v0"}}},
		{"colour", bridge.ServeOptions{Args: envs.Args{"colour": 1}}},
		{"negative", bridge.ServeOptions{MaxEnvs: -1}},
	} {
		if c.opts.Listen == "" {
			c.opts.Listen = "127.0.0.1:0"
		}
		c.opts.Ready = func(url string) { t.Fatalf("%+v listens at %s", c.opts, url) }
		wantSetup(t, bridge.Serve(t.Context(), c.opts), c.want)
	}
}

func TestPythonUsesAGoProgram(t *testing.T) {
	url, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"Nested-v0"}})
	var stdout, stderr output
	cmd := python(t, "testdata/use_nested.py", url, os.Args[0], "play-stdio")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil || stdout.String() != "" {
		t.Fatalf("%v\n%s%s", err, &stdout, &stderr)
	}
	wantText(t, stderr.String(), "printed before serving", "printed in step")
}

// seedShowing is a Go env that observes its seed.
type seedShowing struct{ seed uint64 }

func (s *seedShowing) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Discrete(10_000), Action: envs.Discrete(2)}
}
func (s *seedShowing) Seed(seed uint64)                  { s.seed = seed }
func (s *seedShowing) Step([]float64) (envs.Step, error) { return envs.Step{}, nil }
func (s *seedShowing) Reset() (envs.Observation, error) {
	return envs.Observation{Values: []float64{float64(s.seed)}}, nil
}

func TestAGoServerKeepsSeedsInTheirRange(t *testing.T) {
	envs.Register("SeedShowing-v0", func(envs.Args) (envs.Env, error) { return &seedShowing{}, nil })
	url, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"SeedShowing-v0"}})
	for seedRange, want := range map[int]float64{0: 1234, 10: 4} {
		first, err := open(t, bridge.Options{Env: "SeedShowing-v0", Remotes: []string{url}, SeedRange: seedRange}).Reset(t.Context(), []uint64{1234})
		must(t, err)
		if got := first[0].Values[0]; got != want {
			t.Errorf("with the range %d, the env got the seed %v, want %v", seedRange, got, want)
		}
	}
}
