// Package layout holds the tests that keep imports to the map in
// docs/architecture.md, and an Example in each exported package.
package layout
