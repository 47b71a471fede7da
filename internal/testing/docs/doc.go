// Package docs holds the tests of the user docs. They check the links, compile
// the Go snippets, run the Python snippets and follow the tutorials. They also
// cover the snippets and examples of the latest release, which are kept in
// testdata. CONTRIBUTING.md describes the comments with which a page prepares
// or skips a snippet.
package docs
