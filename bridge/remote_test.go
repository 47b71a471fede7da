package bridge_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// certificate writes httptest's certificate for 127.0.0.1, and its key.
func certificate(t *testing.T) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file := func(kind string, der []byte) string {
		return write(t, filepath.Join(t.TempDir(), "file.pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return file("CERTIFICATE", server.Certificate().Raw), file("PRIVATE KEY", key)
}

// Both servers must have the same guards.
func TestServerGuards(t *testing.T) {
	const token = "open sesame"
	cert, key := certificate(t)
	tokenFile := write(t, filepath.Join(t.TempDir(), "token"), "\ufeff"+token+"\r\n")
	for name, start := range map[string]func(*testing.T) string{
		"Go": func(t *testing.T) string {
			url, _ := serveGo(t, bridge.ServeOptions{
				Envs: []string{"Pendulum-v1"}, Args: envs.Args{"max_episode_steps": 7},
				TokenFile: tokenFile, CertFile: cert, KeyFile: key, MaxConnections: 2, MaxEnvs: 3,
			})
			return url
		},
		"Python": func(t *testing.T) string {
			server := servePython(t, "Pendulum-v1", "--env-arg", "max_episode_steps=7",
				"--token-file", tokenFile, "--cert", cert, "--key", key, "--max-connections", "2", "--max-envs", "3")
			t.Cleanup(func() {
				if strings.Contains(server.log.String(), token) {
					t.Error("the token was logged")
				}
			})
			return server.url
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := start(t)
			try := func(opts bridge.Options) error {
				if opts.Remotes = []string{url}; opts.Env == "" {
					opts.Env = "Pendulum-v1"
				}
				v, err := tryOpen(t, opts)
				if err != nil {
					return err
				}
				if v.Spec().MaxSteps != 7 || v.Spec().Args["max_episode_steps"] != 7 {
					t.Errorf("spec is %+v", v.Spec())
				}
				return errors.Join(run(t.Context(), v, 10), v.Close())
			}
			wantSetup(t, try(bridge.Options{}), url, "GYMBRIDGE_CA_FILE")
			t.Setenv("GYMBRIDGE_CA_FILE", cert)
			wantSetup(t, try(bridge.Options{}), url, "GYMBRIDGE_TOKEN")
			t.Setenv("GYMBRIDGE_TOKEN_FILE", tokenFile)
			must(t, try(bridge.Options{Envs: 6, Workers: 2}))
			t.Setenv("GYMBRIDGE_TOKEN", token+"!")
			wantSetup(t, try(bridge.Options{}), "wants its token")
			t.Setenv("GYMBRIDGE_TOKEN", token)
			must(t, try(bridge.Options{Args: envs.Args{"max_episode_steps": 7}}))

			wantSetup(t, try(bridge.Options{Env: "CartPole-v1"}), url, "not served here; there are: Pendulum-v1")
			wantSetup(t, try(bridge.Options{Env: zoo("Walk")}), "not served here")
			wantSetup(t, try(bridge.Options{Args: envs.Args{"g": 1.0}}), "fixed when a server starts")
			wantSetup(t, try(bridge.Options{Args: envs.Args{"max_episode_steps": 8}}), "fixed when a server starts")
			wantSetup(t, try(bridge.Options{Envs: 4}), "1 to 3 (--max-envs)")
			full := open(t, bridge.Options{Env: "Pendulum-v1", Envs: 2, Workers: 2, Remotes: []string{url}})
			wantFailure(t, try(bridge.Options{}), url, "--max-connections")
			must(t, full.Close())
			must(t, try(bridge.Options{}))
		})
	}
}

func message(t *testing.T, kind wire.Type, body any) []byte {
	frame, err := wire.NewEncoder().Message(kind, body)
	must(t, err)
	return frame[wire.HeaderSize:]
}

func TestServersRefuseBadClients(t *testing.T) {
	message := func(kind wire.Type, body any) string { return string(message(t, kind, body)) }
	opening := message(wire.TypeOpen, wire.Open{Protocol: wire.Version, Envs: 1})
	reset := message(wire.TypeReset, nil)
	for name, start := range map[string]func(*testing.T) string{
		"Go": func(t *testing.T) string {
			url, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"CartPole-v1"}})
			return url
		},
		"Python": func(t *testing.T) string { return servePython(t, "CartPole-v1").url },
	} {
		t.Run(name, func(t *testing.T) {
			url := start(t)
			for _, origin := range []string{"http" + url[2:], "null", ""} {
				_, response, err := websocket.DefaultDialer.Dial(url, http.Header{"Origin": {origin}})
				if err == nil || response.StatusCode != http.StatusForbidden {
					t.Errorf("origin %q: got %v", origin, err)
				}
			}
			for _, c := range []struct {
				want     string
				requests []string
			}{
				{"protocols 99 and 2", []string{message(wire.TypeOpen, wire.Open{Protocol: 99, Envs: 1})}},
				{"malformed", []string{reset}},
				{"malformed", []string{"\x92\xa4open\xdd\xff\xff\xff\xff"}},
				{"nested more than 32", []string{"\x92\xa4open" + strings.Repeat("\x91", 40) + "\x00"}},
				{"malformed", []string{opening, opening}},
				{"malformed", []string{opening, reset, message(wire.TypeStep, []byte{1})}},
				{"eset", []string{opening, message(wire.TypeStep, make([]byte, 8))}},
				{"seeds", []string{opening, message(wire.TypeReset, []int{1, 2})}},
			} {
				conn, _, err := websocket.DefaultDialer.Dial(url, nil)
				must(t, err)
				var reply []byte
				for _, request := range c.requests {
					must(t, conn.WriteMessage(websocket.BinaryMessage, []byte(request)))
					_, reply, err = conn.ReadMessage()
					must(t, err)
				}
				wantFailure(t, wire.NewDecoder().Reply(reply, wire.TypeClose), c.want)
				must(t, conn.Close())
			}
			// A WebSocket header that declares a terabyte is refused before any of it comes.
			conn, _, err := websocket.DefaultDialer.Dial(url, nil)
			must(t, err)
			defer conn.Close()
			_, err = conn.NetConn().Write([]byte("\x82\xff\x00\x00\x01\x00\x00\x00\x00\x00mask"))
			must(t, err)
			if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseMessageTooBig) {
				t.Errorf("got %v", err)
			}
			must(t, run(t.Context(), open(t, bridge.Options{Env: "CartPole-v1", Remotes: []string{url}}), 3))
		})
	}
}

func TestRemoteEnvFaults(t *testing.T) {
	for do, want := range map[string][]string{
		"1 / 0":                            {": env 2, step 3: ZeroDivisionError", "zoo.py"},
		"print('last words'); os._exit(7)": {"(envs 0 to 3)", "exit status 7", "last words"},
		"time.sleep(1000)":                 {"no answer to step within 2s"},
	} {
		t.Run(do, func(t *testing.T) {
			t.Parallel()
			d := newDiary(t)
			url := servePython(t, "testdata/zoo.py:Faulty", "--env-arg", "do="+do, "--env-arg", "log="+string(d)).url
			opts := bridge.Options{Env: "testdata/zoo.py:Faulty", Envs: 4, Remotes: []string{url}}
			if strings.Contains(do, "sleep") { // the others must not race a timeout
				opts.StepTimeout = 2 * time.Second
			}
			v := open(t, opts)
			wantFailure(t, run(t.Context(), v, 10), append(want, url)...)
			eventually(t, "the worker to end", func() bool { return d.gone(t) })
			open(t, bridge.Options{Env: v.Spec().ID, Args: v.Spec().Args, Remotes: []string{url}})
		})
	}
}

func TestRemoteHostGoes(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			d := newDiary(t)
			server := servePython(t, zoo("Faulty"), "--env-arg", "do=time.sleep(1000)", "--env-arg", "log="+string(d))
			v := open(t, bridge.Options{Env: zoo("Faulty"), Envs: 4, Workers: 2, Remotes: []string{server.url}})
			done := make(chan error)
			go func() { done <- run(t.Context(), v, 10) }()
			d.await(t, "fault", 1)
			must(t, server.process.Signal(signal))
			wantFailure(t, <-done, server.url, "dropped the link")
			d.wantEnd(t, 1+4) // the server tried one env at its start
		})
	}
}

func TestRemoteHostIsAbsentOrSilent(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	opts := bridge.Options{Env: "CartPole-v1", Remotes: []string{"ws://" + listener.Addr().String()}}
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	if _, err := bridge.Open(ctx, opts); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	own := listener.Addr().String()
	for _, url := range []string{own, "http://" + own, "ws://", "ws://" + own + "99999", "ws://me:secret@" + own, "ws://" + own + "?token=secret"} {
		_, err := tryOpen(t, bridge.Options{Env: "CartPole-v1", Remotes: []string{url}})
		if wantSetup(t, err, "URL"); strings.Contains(err.Error(), "secret") {
			t.Errorf("the secret shows in %v", err)
		}
	}
	must(t, listener.Close())
	_, err = tryOpen(t, opts)
	wantFailure(t, err, "cannot reach "+opts.Remotes[0])
}

func TestServersMustAgree(t *testing.T) {
	short, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"CartPole-v1"}, Args: envs.Args{"max_episode_steps": 9}})
	usual, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"CartPole-v1"}})
	_, err := tryOpen(t, bridge.Options{Env: "CartPole-v1", Envs: 2, Remotes: []string{short, usual}})
	wantSetup(t, err, "differ", short, usual)
}

// mockServer answers the open request with opened, then hands over the link.
func mockServer(t *testing.T, opened wire.Opened, then func(*websocket.Conn)) bridge.Options {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		frame, _ := wire.NewEncoder().Message(wire.TypeOpen, opened)
		_, _, _ = conn.ReadMessage()
		_ = conn.WriteMessage(websocket.BinaryMessage, frame[wire.HeaderSize:])
		then(conn)
	}))
	t.Cleanup(server.Close)
	return bridge.Options{Env: "Mock-v0", Remotes: []string{"ws" + server.URL[len("http"):]}}
}

var mockSpec = wire.Describe(envs.Spec{ID: "Mock-v0", Observation: envs.Discrete(2), Action: envs.Discrete(2)}, nil)

func TestClientAnswersPingsBetweenSteps(t *testing.T) {
	ponged := make(chan bool, 1)
	open(t, mockServer(t, mockSpec, func(conn *websocket.Conn) {
		conn.SetPongHandler(func(string) error { ponged <- true; return nil })
		_ = conn.WriteMessage(websocket.PingMessage, nil)
		_, _, _ = conn.ReadMessage()
	}))
	eventually(t, "a pong", func() bool { return len(ponged) > 0 })
}

func TestClientRefusesBadServers(t *testing.T) {
	for raw, want := range map[string]string{
		"\x82\x7f\x00\x00\x01\x00\x00\x00\x00\x00":      "limit of 256 MiB",
		"\x82\x0d\x92\xa5reset\x92\xc6\x7f\x00\x00\x00": "declares a length",
		"\x82\x07\x92\xa4step\x90":                      "a step reply to a reset request",
		"\x81\x02hi":                                    "text",
	} {
		opts := mockServer(t, mockSpec, func(conn *websocket.Conn) {
			_, _, _ = conn.ReadMessage()
			_, _ = conn.NetConn().Write([]byte(raw))
			_, _, _ = conn.ReadMessage()
		})
		wantFailure(t, run(t.Context(), open(t, opts), 1), opts.Remotes[0], want)
	}
	newer := mockSpec
	newer.Protocol++
	_, err := tryOpen(t, mockServer(t, newer, func(*websocket.Conn) {}))
	wantSetup(t, err, "protocols 3 and 2")
}

func TestAWorkerThatLacksAFeatureIsRefusedByName(t *testing.T) {
	opened := mockSpec
	opened.Versions = map[string]string{"python": "3.11"}
	for want, ask := range map[string]func(*bridge.Options){
		"task_seed; upgrade gymbridge there, or set task_seed=none":          func(o *bridge.Options) { o.TaskSeed = new(0) },
		"mask_source=auto; upgrade gymbridge there, or set mask_source=info": func(o *bridge.Options) { o.MaskSource = "auto" },
		"seed_range; upgrade gymbridge there":                                func(o *bridge.Options) { o.SeedRange = 9 },
	} {
		opts := mockServer(t, opened, func(*websocket.Conn) {})
		ask(&opts)
		_, err := tryOpen(t, opts)
		if wantText(t, fmt.Sprint(err), "does not take "+want); !errors.Is(err, bridge.ErrSetup) {
			t.Errorf("%v is no setup error", err)
		}
	}
}
