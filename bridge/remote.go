package bridge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const handshakeTimeout = 10 * time.Second

type dialer struct {
	header http.Header
	tls    *tls.Config
}

func newDialer(urls []string) (*dialer, error) {
	for _, text := range urls {
		// A URL is shown in errors and stored with a run, so it may hold no secret.
		if strings.ContainsAny(text, "@?#") {
			return nil, usage.Errorf("a remote URL cannot carry a password or a query; put the token in $%s", tokenVariable)
		}
		u, err := url.Parse(text)
		if err == nil {
			_, err = strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
		}
		if err != nil || u.Hostname() == "" || u.Scheme != "ws" && u.Scheme != "wss" {
			return nil, usage.Errorf("%q is not a remote URL; write ws://HOST:PORT or wss://HOST:PORT", text)
		}
	}
	token, err := readToken("")
	if err != nil {
		return nil, err
	}
	d := &dialer{header: http.Header{}, tls: &tls.Config{}}
	if token != "" {
		d.header.Set("Authorization", "Bearer "+token)
	}
	if file := os.Getenv("GYMBRIDGE_CA_FILE"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, usage.Errorf("$GYMBRIDGE_CA_FILE: %w", err)
		}
		if d.tls.RootCAs = x509.NewCertPool(); !d.tls.RootCAs.AppendCertsFromPEM(pem) {
			return nil, usage.Errorf("$GYMBRIDGE_CA_FILE: %s holds no PEM certificate", file)
		}
	}
	return d, nil
}

func (d *dialer) dial(ctx context.Context, url string) (link, error) {
	// The library stops watching the context once TCP has connected.
	release := func() bool { return true }
	connect := func(limited context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(limited, network, address)
		if err == nil {
			release = context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	ws := websocket.Dialer{NetDialContext: connect, TLSClientConfig: d.tls, HandshakeTimeout: handshakeTimeout}
	conn, response, err := ws.DialContext(ctx, url, d.header)
	release()
	if err == nil {
		return newSocket(conn, wire.MaxMessage), nil
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, usage.Errorf("%s: %w; to trust a certificate of your own, name it in $GYMBRIDGE_CA_FILE", url, err)
	}
	if response == nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("cannot reach %s: %w; is a server listening there, with that scheme?", url, err))
	}
	if response.StatusCode == http.StatusUnauthorized {
		return nil, usage.Errorf("%s wants its token; put it in $%[2]s, or in a file named by $%[2]s_FILE", url, tokenVariable)
	}
	reason, _ := io.ReadAll(response.Body) // The library has already buffered and truncated the body.
	return nil, fmt.Errorf("%s refused the connection: %s: %.200q", url, response.Status, bytes.TrimSpace(reason))
}

// socket is a link over a WebSocket, for clients and servers.
type socket struct {
	*queue
	conn *websocket.Conn
}

// newSocket accepts up to limit bytes in the first message, and [wire.MaxMessage] in later ones.
func newSocket(conn *websocket.Conn, limit int) *socket {
	var message bytes.Buffer
	return &socket{conn: conn, queue: newQueue(func(buf []byte) ([]byte, error) {
		conn.SetReadLimit(int64(limit))
		message = *bytes.NewBuffer(buf[:0])
		kind, r, err := conn.NextReader()
		if err == nil {
			_, err = message.ReadFrom(r)
		}
		switch {
		case errors.Is(err, websocket.ErrReadLimit):
			return nil, wire.TooLarge(limit)
		case err != nil:
			return nil, lostLink(err)
		case kind != websocket.BinaryMessage:
			return nil, fmt.Errorf("%w: it is text, not binary", wire.ErrMalformed)
		}
		limit = wire.MaxMessage
		return message.Bytes(), nil
	})}
}

func lostLink(err error) error { return fmt.Errorf("dropped the link: %w", err) }

func (s *socket) send(ctx context.Context, deadline time.Time, frame []byte) error {
	// With one request in flight, only a large one can fill the system's buffer.
	if len(frame) > 4<<10 {
		defer context.AfterFunc(ctx, func() { _ = s.conn.Close() })()
	}
	_ = s.conn.SetWriteDeadline(deadline)
	err := s.conn.WriteMessage(websocket.BinaryMessage, frame[wire.HeaderSize:])
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return os.ErrDeadlineExceeded
	}
	return nil // If the peer has left, receive returns its last message or the cause.
}

// pingUntilGone keeps proxies from dropping an idle link. No ping needs an
// answer, since a learner may compute, or be suspended, for any time.
func (s *socket) pingUntilGone(interval time.Duration) {
	for {
		select {
		case <-s.gone:
			return
		case <-time.After(interval):
			// No deadline: a write that misses one spoils the connection.
			_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Time{})
		}
	}
}

func (s *socket) interrupt() bool { return false }

// close lets the server hang up first, by when it has room for another client.
func (s *socket) close(grace time.Duration) {
	s.stop()
	waitFor(s.gone, grace)
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	_ = s.conn.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(checkEvery))
	_ = s.conn.Close()
	<-s.gone
}
