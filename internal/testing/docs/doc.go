// Package docs holds the tests that compile the Go snippets of the user docs and
// run their Python snippets. The same tests cover the snippets and examples of
// the latest release, which are kept in testdata. CONTRIBUTING.md describes the
// comments with which a page prepares or skips a snippet.
package docs
