package settings_test

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

func TestOnlyWhatAPolicyDoesNotShowIsPrivate(t *testing.T) {
	config := struct {
		NetworkArgs envs.Args `key:"network_args"`
		ActionOver  string    `key:"action_over"`
		Entities    []string  `key:"entities"`
	}{envs.Args{"token": "hunter2", "width": 128}, "fleet/trucks", []string{"fleet/trucks"}}
	fields := settings.Of(&config)
	if got := fields.Scrub("hunter2 is no token for 128"); got != "REDACTED is no token for 128" {
		t.Error(got)
	}
	if got := fields.Redact(); !slices.Equal(got, []string{"network_args.token"}) {
		t.Errorf("withheld %q", got)
	}
}
