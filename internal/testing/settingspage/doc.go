// Package settingspage generates docs/settings.md from the settings' tags and the presets.
// Its test fails when the page is stale, and rewrites the page when run with -update.
package settingspage
