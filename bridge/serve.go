package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	defaultListen         = "127.0.0.1:8765"
	defaultMaxConnections = 16
	defaultMaxEnvs        = 256
	// idleLimit is for ever, in effect: TCP keep-alive finds the clients that vanish.
	idleLimit = 365 * 24 * time.Hour
)

// pingEvery is also the Python server's interval.
var pingEvery = 20 * time.Second

// ServeOptions says which Go envs to serve, and to whom.
type ServeOptions struct {
	// Envs are the registered ids that clients may open. Empty means all.
	Envs []string
	// Args go to every env. Clients of [Serve] cannot change them, and see
	// only those that are safe to publish.
	Args envs.Args
	// EvalArgs are laid over Args for the envs that clients evaluate on.
	EvalArgs envs.Args
	// Listen is HOST:PORT. Empty means 127.0.0.1:8765, and port 0 any free one.
	// An address that is not loopback needs a token.
	Listen string
	// TokenFile holds the secret that clients must present. Empty means
	// $GYMBRIDGE_TOKEN, else the file $GYMBRIDGE_TOKEN_FILE, else none.
	TokenFile string
	// CertFile and KeyFile, in PEM, make the server speak wss.
	CertFile, KeyFile string
	// MaxConnections (0 means 16) and MaxEnvs, for each connection (0 means
	// 256), cap what clients can use.
	MaxConnections, MaxEnvs int
	// Learner takes the place of the envs. Only package online sets it.
	Learner wire.Learner
	// Ready, if set, is called with the server's URL once it listens.
	Ready func(url string)
}

// ServeStdio serves the process that started this one, which is how the Python
// package's make reaches Go envs. It returns when that client leaves or ctx
// ends; the client is told of any failure. It takes standard input and output
// for good: what the program prints afterwards goes to stderr. Of opts it uses
// Envs, MaxEnvs (0 means 65,536) and Args, to which the client may add.
func ServeStdio(ctx context.Context, opts ServeOptions) error {
	sv, err := newService(opts, maxEnvs)
	if err != nil {
		return err
	}
	sv.trusted = true
	in, out, err := takeStdio()
	if err != nil {
		return fmt.Errorf("cannot take standard input and output: %w", err)
	}
	defer closeFiles(in, out)
	if _, err := fmt.Fprintln(out, wire.Ready); err != nil {
		return err
	}
	requests, err := stdioQueue(ctx, in)
	if err != nil {
		return err
	}
	defer requests.stop()
	sv.serve(ctx, requests, func(frame []byte) error {
		_, err := out.Write(frame)
		return err
	})
	return nil
}

// Serve offers registered Go envs over WebSocket. When ctx ends it closes the
// envs of its clients and returns nil.
func Serve(ctx context.Context, opts ServeOptions) error {
	sv, err := newService(opts, defaultMaxEnvs)
	if err != nil {
		return err
	}
	if err := sv.checkEnvs(); err != nil {
		return err
	}
	token, err := readToken(opts.TokenFile)
	if err != nil {
		return err
	}
	listener, url, err := listen(opts, token != "")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &server{ctx: ctx, service: sv, token: token, pingEvery: pingEvery, room: cmp.Or(opts.MaxConnections, defaultMaxConnections)}
	web := &http.Server{Handler: s, ReadHeaderTimeout: handshakeTimeout, MaxHeaderBytes: 16 << 10, ErrorLog: log.New(io.Discard, "", 0)}
	web.SetKeepAlivesEnabled(false)
	context.AfterFunc(ctx, func() { _ = web.Close() })
	if opts.Ready != nil {
		opts.Ready(url)
	}
	err = web.Serve(listener)
	cancel()
	s.mu.Lock() // No session can start once this lock is held.
	defer s.sessions.Wait()
	defer s.mu.Unlock()
	return ignore(err, http.ErrServerClosed)
}

func listen(opts ServeOptions, hasToken bool) (_ net.Listener, url string, err error) {
	where := cmp.Or(opts.Listen, defaultListen)
	address, err := net.ResolveTCPAddr("tcp", where)
	if err != nil {
		return nil, "", usage.Errorf("cannot listen on %q; write HOST:PORT (%w)", where, err)
	}
	if !address.IP.IsLoopback() && !hasToken {
		return nil, "", usage.Errorf("other machines can reach %s, so it needs a token: set $%s or give --token-file", where, tokenVariable)
	}
	var secure *tls.Config
	if opts.CertFile != "" || opts.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(opts.CertFile, opts.KeyFile)
		if err != nil {
			return nil, "", usage.Errorf("wss needs --cert and --key, both in PEM: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	if secure != nil {
		return tls.NewListener(listener, secure), "wss://" + listener.Addr().String(), nil
	}
	return listener, "ws://" + listener.Addr().String(), nil
}

type server struct {
	ctx       context.Context
	service   *service
	token     string
	pingEvery time.Duration
	sessions  sync.WaitGroup

	mu         sync.Mutex
	room, used int
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Digests have one length, so the comparison's time tells nothing at all.
	got, want := sha256.Sum256([]byte(r.Header.Get("Authorization"))), sha256.Sum256([]byte("Bearer "+s.token))
	switch {
	case r.Header["Origin"] != nil:
		http.Error(w, "web pages may not connect", http.StatusForbidden)
	case s.token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1:
		http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
	case !s.enter():
		http.Error(w, fmt.Sprintf("all %d connections are in use (--max-connections)", s.room), http.StatusServiceUnavailable)
	default:
		defer s.sessions.Done()
		conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err == nil {
			client := newSocket(conn, wire.MaxOpen)
			defer client.close(0)
			go client.pingUntilGone(s.pingEvery)
			s.service.serve(s.ctx, client.queue, func(frame []byte) error {
				return client.send(context.Background(), time.Now().Add(idleLimit), frame)
			})
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.used--
	}
}

func (s *server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used == s.room || s.ctx.Err() != nil {
		return false
	}
	s.used++
	s.sessions.Add(1)
	return true
}
