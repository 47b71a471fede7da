package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/store"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version, and the kernels in use", Args: expect(cobra.NoArgs)}
	report := addJSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return report(
			map[string]any{"version": store.Version(), "protocol": wire.Version, "kernel": kernel.Name(), "go": runtime.Version()},
			printf("gymbridge %s (protocol %d, %s kernels, %s)\n", store.Version(), wire.Version, kernel.Name(), runtime.Version()))
	}
	return cmd
}
