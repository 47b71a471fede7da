package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// release holds the snippets and examples of the latest release.
const release = "internal/testing/docs/testdata/v2"

// snippet is a fenced block of code, or the hidden setup that precedes one.
type snippet struct {
	Line int // where the code begins in its page
	Code string
	// Language is the word that follows the opening fence.
	Language string
}

// page is a Markdown file. Its snippets share one scope, in the order in which they appear.
type page struct {
	Path     string
	Snippets []snippet
}

var (
	// block matches a fenced block, with the HTML comment that may stand directly above it.
	block = regexp.MustCompile("(?ms)^(?: *<!-- (setup|skip):\\s((?:[^-]|-[^-]|--[^>])*)-->\\s*?\n)?( *)```(\\w*)\n(.*?)^ *```$")
	// directive matches such a comment wherever it stands.
	directive = regexp.MustCompile(`(?m)^ *<!-- (setup|skip)\b`)
)

// pages returns the snippets in one language of README.md and docs/ under the given folder.
// It leaves out the tutorials, which followTutorial runs.
func pages(t *testing.T, folder, language string) (found []page) {
	t.Helper()
	root := filepath.Join(testenv.Root(), folder)
	paths := []string{filepath.Join(root, "README.md")}
	err := filepath.WalkDir(filepath.Join(root, "docs"), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" && !strings.HasPrefix(filepath.Base(path), "tutorial-") {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		snippets, stray := parse(string(text), language)
		if stray > 0 {
			t.Errorf("%s has %d setup or skip comments that are empty or not directly above a code block", path, stray)
		}
		if len(snippets) > 0 {
			found = append(found, page{path, snippets})
		}
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s snippets", root, language)
	}
	return found
}

// parse returns the snippets in the given languages, and the number of directives that apply to no block.
func parse(text string, languages ...string) (snippets []snippet, stray int) {
	stray = len(directive.FindAllString(text, -1))
	for _, match := range block.FindAllStringSubmatchIndex(text, -1) {
		group := func(i int) string { return text[max(match[2*i], 0):max(match[2*i+1], 0)] }
		kind, indent := group(1), group(3)
		if strings.TrimSpace(group(2)) != "" {
			stray--
		}
		add := func(i int) {
			code := strings.ReplaceAll("\n"+group(i), "\n"+indent, "\n")[1:]
			snippets = append(snippets, snippet{Line: 1 + strings.Count(text[:match[2*i]], "\n"), Code: code, Language: group(4)})
		}
		if !slices.Contains(languages, group(4)) || kind == "skip" {
			continue
		}
		if kind == "setup" {
			add(2)
		}
		add(5)
	}
	return snippets, stray
}

func (p page) name() string {
	name, _ := filepath.Rel(testenv.Root(), p.Path)
	return strings.TrimPrefix(filepath.ToSlash(name), "internal/testing/docs/testdata/")
}
