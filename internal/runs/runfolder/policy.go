package runfolder

import (
	"fmt"
	"os"

	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// ReadPolicy returns the content of a policy file, and builds no network.
func ReadPolicy(path string) (*policyfile.Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	policy, err := policyfile.Read(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return policy, nil
}
