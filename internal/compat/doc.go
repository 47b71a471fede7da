// Package compat holds the tests that keep this release compatible with earlier
// ones. Each folder of testdata has what one release's binary stored and printed.
// CONTRIBUTING.md says how to add a release.
//
//   - runs/ has every learner, with many kinds of env and option. Each policy must act as it did in Go,
//     Python and ONNX. Its checkpoint must hold that policy, and the run must resume with its metrics and its critic.
//   - continued.safetensors is in each finished run on a native env. The first updates after resuming must
//     move every weight, Adam moment and target network as the release's did, within 1%.
//   - sweep/ was stopped half way. The same command must finish it, and an added seed must join the old groups.
//   - study/ was stopped half way. The same command must finish it, and new trials must get the old settings.
//   - interface.txt lists each command, flag, setting, value of a setting and --json field. None may go or change its type.
package compat
