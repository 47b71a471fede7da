package redact

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

// The Python package's tests read the same cases.
func TestOnlyWhatIsKnownToBeSafeIsAllowed(t *testing.T) {
	var cases map[string][]envs.Args
	text, err := os.ReadFile("testdata/cases.json")
	if err != nil || json.Unmarshal(text, &cases) != nil {
		t.Fatal("cannot read the cases", err)
	}
	cases["allowed"] = append(cases["allowed"], envs.Args{"a": int64(3), "b": []float32{1}, "c": envs.Args{"mode": "hard"}})
	cases["withheld"] = append(cases["withheld"], envs.Args{"a": []string{"--token=abc"}, "b": struct{ Password string }{"abc"}, "c": func() {}})
	for verdict, list := range cases {
		for _, args := range list {
			for name, value := range args {
				if Allows(name, value) != (verdict == "allowed") {
					t.Errorf("%s=%v is not %s", name, value, verdict)
				}
			}
		}
	}
}

func TestThePythonPackageHasTheSameRule(t *testing.T) {
	const path = "../../../py/gymbridge/_redact.json"
	if copied, err := os.ReadFile(path); err != nil || string(copied) != string(ruleFile) {
		t.Errorf("copy rule.json to %s (%v)", path, err)
	}
}

func TestASpecLosesItsFoldersAndSecrets(t *testing.T) {
	own := envs.Args{"size": 3, "api_key": "abc"}
	public := envs.Args{"size": 3, "api_key": Mark}
	got := Spec(envs.Spec{ID: `C:\me\maze.py:Maze`, Args: own, ResetOptions: envs.Args{"/home/me": 1}, Wrappers: []envs.Wrapper{{Name: "/me/w.py:W", Args: own}}})
	want := envs.Spec{ID: "maze.py:Maze", Args: public, ResetOptions: envs.Args{Mark: Mark}, Wrappers: []envs.Wrapper{{Name: "w.py:W", Args: public}}}
	if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(Spec(got), want) || own["api_key"] != "abc" {
		t.Errorf("got %+v from %v", got, own)
	}
	if err := Check(got.Args, nil, got.Wrappers); err == nil || !strings.Contains(err.Error(), "--env-arg api_key=VALUE --wrapper 'w.py:W: {api_key: VALUE}'") {
		t.Errorf("got %v", err)
	}
	if restored := Restore(public, own); !reflect.DeepEqual(restored, own) || Check(restored, nil, nil) != nil {
		t.Errorf("restored %v", restored)
	}
	if got := Name("ALE/Pong-v5"); got != "ALE/Pong-v5" {
		t.Errorf("got %s", got)
	}
}

func TestAMessageDoesNotQuoteASecret(t *testing.T) {
	args := envs.Args{"url": "db://me:swordfish@h", "pin": 4321, "mode": "hard"}
	got := Text("db://me:swordfish@h refused 'swordfish' and 4321 in hard mode", args)
	if want := "REDACTED refused 'REDACTED' and REDACTED in hard mode"; got != want {
		t.Errorf("got %q", got)
	}
}
