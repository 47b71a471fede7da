package runner

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/store"
)

func TestEventsComeBackIntoTheFileThatTensorBoardHolds(t *testing.T) {
	const events = "events.out.tfevents.1.gymbridge"
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	r, log := plan(t, "ppo").Run(filepath.Join(t.TempDir(), "ppo"), 1), &strings.Builder{}
	// trip takes the run away, and brings back a copy with the given events.
	trip := func(text string) (sent map[string]string) {
		p, err := newRemoteRun(job{r, r.config()})
		must(err)
		defer p.close()
		dir := t.TempDir()
		must(errors.Join(
			os.WriteFile(filepath.Join(dir, store.ConfigFile), []byte(p.request.Config), 0o666),
			os.WriteFile(filepath.Join(dir, events), []byte(text), 0o666),
		))
		must(p.receive(store.At(dir), log))
		return p.files
	}
	trip("first")
	held, err := os.Open(filepath.Join(r.Folder.Dir, events))
	must(err)
	defer held.Close()
	for _, want := range []string{"first second", "first"} { // a resumed run drops what it will log again
		if sent := trip(want); sent["run/"+events] == "" {
			t.Errorf("only %v were sent", sent)
		}
		if got, err := io.ReadAll(io.NewSectionReader(held, 0, 100)); string(got) != want {
			t.Errorf("the open file has %q (%v), want %q", got, err, want)
		}
	}

	must(errors.Join(held.Close(), os.Remove(held.Name()), os.Mkdir(held.Name(), 0o777)))
	if trip("third"); !strings.Contains(log.String(), "warning: bringing back the events") {
		t.Errorf("events that cannot be written gave %q", log)
	}
}

func TestOnlyTheEnvsCodeIsSent(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range strings.Fields("p/lab/__init__.py p/lab/maze.py p/rules.py p/secret.txt p/venv/big.py other.py") {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, nil, 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	for env, want := range map[string]string{
		"p/lab/maze.py:Maze": "code/folder-0/lab/__init__.py code/folder-0/lab/maze.py code/folder-0/rules.py folder-0/lab/maze.py:Maze",
		"other:Maze-v0":      "code/other.py other:Maze-v0",
		"ale_py:ALE/Pong-v5": "ale_py:ALE/Pong-v5",
	} {
		p := remoteRun{files: map[string]string{}}
		name, err := p.addCode(env)
		if got := strings.Join(append(slices.Sorted(maps.Keys(p.files)), name), " "); got != want {
			t.Errorf("%s: got %q, %v", env, got, err)
		}
	}
}

func TestAnOpponentIsSentAndKeepsItsNameHere(t *testing.T) {
	home := t.TempDir()
	bot, policy := filepath.Join(home, "bot.py"), filepath.Join(home, store.PolicyFile)
	if err := errors.Join(os.WriteFile(bot, nil, 0o666), os.WriteFile(policy, nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	for opponent, file := range map[string]string{bot + ":play": bot, home: policy, policy: policy, "perfect": ""} {
		r := plan(t, "ppo").Run(filepath.Join(t.TempDir(), "ppo"), 1)
		config, node := r.config(), t.TempDir()
		config.EvalOpponent = opponent
		p, err := newRemoteRun(job{r, config})
		if err != nil {
			t.Fatal(err)
		}
		err = os.WriteFile(filepath.Join(node, store.ConfigFile), []byte(p.request.Config), 0o666)
		sent, readErr := experiment.RunConfig(node)
		if err = errors.Join(err, readErr, p.receive(store.At(node), io.Discard)); err != nil {
			t.Fatal(err)
		}
		p.close()
		if there := strings.TrimSuffix(sent.EvalOpponent, ":play"); p.files["code/"+there] != file {
			t.Errorf("%s is sent as %s, with %v", opponent, sent.EvalOpponent, p.files)
		}
		if kept, err := experiment.RunConfig(r.Folder.Dir); err != nil || kept.EvalOpponent != opponent {
			t.Errorf("%s came back as %+v (%v)", opponent, kept, err)
		}
	}
}
