//go:build full && linux

package bridge_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/bridge"
)

// The Go client is idle, and the Python client is suspended, for longer than
// the 40 s after which the websockets package drops a link by default.
func TestFullLongPauseKeepsTheLink(t *testing.T) {
	const script = `
import gymbridge, os, signal, sys
envs = [gymbridge.make(url=url) for url in sys.argv[1:]]
[env.reset() for env in envs]
print("pausing", flush=True)
os.kill(os.getpid(), signal.SIGSTOP)
[(env.step(0), env.close()) for env in envs]
`
	goURL, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"CartPole-v1"}})
	urls := []string{goURL, servePython(t, "CartPole-v1").url}
	var printed output
	client := python(t, append([]string{"-c", script}, urls...)...)
	client.Stdout, client.Stderr = &printed, &printed
	must(t, client.Start())
	defer func() { _ = client.Process.Kill() }()
	var vectors []bridge.Vector
	for _, url := range urls {
		v := open(t, bridge.Options{Env: "CartPole-v1", Remotes: []string{url}, StepTimeout: 10 * time.Second})
		must(t, run(t.Context(), v, 1))
		vectors = append(vectors, v)
	}
	eventually(t, "the Python client", func() bool { return strings.Contains(printed.String(), "pausing") })
	time.Sleep(45 * time.Second)
	for _, v := range vectors {
		must(t, run(t.Context(), v, 1))
	}
	must(t, client.Process.Signal(syscall.SIGCONT))
	if err := client.Wait(); err != nil {
		t.Errorf("%v\n%s", err, &printed)
	}
}
