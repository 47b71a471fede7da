package vecenv_test

import (
	"context"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	_ "github.com/gymbridge/gymbridge/envs/classic"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

func TestAGoEnvOnAServerIsNative(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	backend := ""
	err := bridge.Serve(ctx, bridge.ServeOptions{Listen: "127.0.0.1:0", Ready: func(url string) {
		go func() {
			defer stop()
			vector, err := bridge.Open(ctx, bridge.Options{Env: "CartPole-v1", Remotes: []string{url}})
			if err != nil {
				t.Error(err)
				return
			}
			defer vector.Close()
			backend = vecenv.Backend(vector)
		}()
	}})
	if err != nil || backend != "native" {
		t.Errorf("the backend is %q, and the server ended with %v", backend, err)
	}
}
