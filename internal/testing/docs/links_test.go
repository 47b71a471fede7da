package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

var (
	link    = regexp.MustCompile(`(?:\]\(|src=")([^)":\s]+)[)"]`) // a link with a colon leaves the repository
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// notInAnchor matches what GitHub leaves out of a heading's anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
)

// brokenLinks returns the relative links of a page whose file or heading does not exist.
func brokenLinks(files fs.FS, name string) (broken []string) {
	prose := func(name string) string {
		text, _ := fs.ReadFile(files, name)
		return block.ReplaceAllString(string(text), "")
	}
	for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(prose(name), ""), -1) {
		file, anchor, hasAnchor := strings.Cut(match[1], "#")
		target := name
		if file != "" {
			target = path.Join(path.Dir(name), file)
		}
		_, err := fs.Stat(files, target)
		if err != nil || hasAnchor && !slices.ContainsFunc(heading.FindAllStringSubmatch(prose(target), -1), func(title []string) bool {
			return anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
		}) {
			broken = append(broken, match[1])
		}
	}
	return broken
}

func TestLinks(t *testing.T) {
	files := os.DirFS(testenv.Root())
	for _, pattern := range []string{"*.md", "examples/*.md", "docs/*.md", "docs/*/*.md"} {
		names, _ := fs.Glob(files, pattern)
		if len(names) == 0 {
			t.Errorf("no page matches %s", pattern)
		}
		for _, name := range names {
			if broken := brokenLinks(files, name); broken != nil {
				t.Errorf("%s has broken links: %v", name, broken)
			}
		}
	}

	t.Run("mistakes are found", func(t *testing.T) {
		files := fstest.MapFS{
			"a.md":      {Data: []byte("# SAC's `tau`\n```sh\n# comment\n```\n")},
			"docs/b.md": {Data: []byte("# B\n[1](../a.md#sacs-tau) [2](#b) [3](https://go.dev) `f[T](x)` [4](a.md) [5](../a.md#comment)")},
		}
		if got, want := brokenLinks(files, "docs/b.md"), []string{"a.md", "../a.md#comment"}; !slices.Equal(got, want) {
			t.Errorf("the broken links are %v, want %v", got, want)
		}
	})
}
