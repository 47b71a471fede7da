package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// fileName matches a first line that is a comment with the name of a file.
var fileName = regexp.MustCompile(`^(?:#|//) ([\w/]+\.\w+)\n`)

// followTutorial does what a reader of docs/tutorial-LANGUAGE.md does, in an empty folder. It saves
// each block of that language as the file that its first line names, and runs each sh block.
// The tutorials' own programs fail if the policy has not learned.
func followTutorial(t *testing.T, language string, variables ...string) {
	name := "docs/tutorial-" + language + ".md"
	text, err := os.ReadFile(filepath.Join(testenv.Root(), name))
	if err != nil {
		t.Fatal(err)
	}
	snippets, stray := parse(string(text), language, "sh")
	if stray > 0 || len(snippets) == 0 || snippets[len(snippets)-1].Language != "sh" {
		t.Fatalf("%s must end its code with a command, and each setup or skip comment must be directly above a block", name)
	}
	dir := t.TempDir()
	for _, s := range snippets {
		if s.Language == "sh" {
			cmd := exec.CommandContext(t.Context(), "sh", "-ec", s.Code)
			cmd.Dir = dir
			cmd.Env = append(append(cmd.Environ(), "CHECKOUT="+testenv.Root()), variables...)
			out, err := cmd.CombinedOutput()
			t.Logf("$ %s\n%s", s.Code, out)
			if err != nil {
				t.Fatalf("%s:%d: %v", name, s.Line, err)
			}
			continue
		}
		match := fileName.FindStringSubmatch(s.Code)
		if match == nil {
			t.Fatalf("%s:%d: the block must begin with a comment that names its file", name, s.Line)
		}
		path := filepath.Join(dir, match[1])
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(s.Code), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestGoTutorial(t *testing.T) {
	testenv.Long(t)
	followTutorial(t, "go")
}
