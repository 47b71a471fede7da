package runner

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// LogFile has the output of a run.
const LogFile = "train.log"

// Run is a setup with a seed and a folder.
type Run struct {
	*Setup
	Folder store.Run
	Seed   uint64
	// Until, unless it is 0, pauses the run at its first row of metrics from that step on.
	Until int
}

// Run returns the run of a seed. Its folder is the stem followed by the seed.
func (s *Setup) Run(stem string, seed uint64) Run {
	return Run{Folder: store.At(fmt.Sprintf("%s-seed%d", stem, seed)), Setup: s, Seed: seed}
}

// Runs returns the run of each seed.
func (s *Setup) Runs(stem string, seeds []uint64) []Run {
	return seq.Map(seeds, func(seed uint64) Run { return s.Run(stem, seed) })
}

// config returns a copy of the setup's config, with the run's seed.
func (r Run) config() *experiment.Config {
	config := *r.Config
	config.Seed = r.Seed
	return &config
}

// Inspect returns the run's result, or nil if there is training left to do.
// It refuses a folder that holds a run with other settings.
func (r Run) Inspect() (*experiment.Result, error) {
	if !r.Folder.Has(store.ConfigFile) {
		return nil, nil
	}
	stored, err := experiment.RunConfig(r.Folder.Dir)
	if err != nil {
		return nil, err
	}
	asked := values.Defining(r.config())
	if r.Config.Steps > stored.Steps && stored.Steps > 0 { // The run is to be extended.
		delete(asked, "steps")
		delete(asked, "eval_every")
	}
	moreTime := stored.Time > 0 && r.Config.Time > stored.Time
	if moreTime {
		delete(asked, "time")
	}
	if r.Config.ScheduleSteps == 0 && stored.ScheduleSteps <= stored.Steps {
		delete(asked, "schedule_steps")
	}
	if r.Spec == nil { // The env may be a vector env, which has a size of its own.
		delete(asked, "envs")
	}
	if stored.Algo != r.Config.Algo {
		asked = values.Point{"algo": r.Config.Algo}
	}
	if differences := values.Differences(r.Config.Algo, values.Defining(stored), asked); len(differences) > 0 {
		return nil, fmt.Errorf("the folder holds a run with %s; ask for the same, or choose another --out", strings.Join(differences, " and "))
	}
	if result := readResult(r.Folder); result != nil && !moreTime && (r.Config.Steps == stored.Steps || result.Steps >= r.Config.Steps) {
		return result, nil
	}
	return nil, nil
}

// readResult returns nil unless the run is whole.
func readResult(folder store.Run) *experiment.Result {
	var result experiment.Result
	if _, err := folder.ReadJSON(store.ResultFile, &result); err != nil || result.Steps == 0 || !folder.Has(store.PolicyFile) {
		return nil
	}
	result.Run = folder.Dir
	return &result
}

// scrub takes the private arguments of a config out of an error's text.
func scrub(err error, c *experiment.Config) error {
	if err == nil {
		return nil
	}
	return usage.As(err, errors.New(settings.Of(c).Scrub(err.Error())))
}

var (
	plainEnv   = regexp.MustCompile(`^\w[\w-]*$`)
	plainValue = regexp.MustCompile(`^[a-z\d_.]+=([a-z\d.+-][a-z\d_.+-]*|\[\d+(, \d+)*\])$`)
	unsafeText = regexp.MustCompile(`[^\w.=+-]+`)
)

// Stem returns the path of the folders of a sweep's runs, up to the seed. It depends on nothing else
// in the sweep, so it stays as the sweep grows. Runs that an earlier release began keep their names,
// which withheld no private value.
func (p *Planner) Stem(algo, env string, point values.Point) string {
	name := folderName(algo, env, point, func(_, value string) (shown, hashed string) { return value, value })
	if len(glob(p.Out, name+"-seed*")) == 0 {
		name = folderName(algo, values.Portable(env), point, func(key, value string) (shown, hashed string) {
			return values.Shown(algo, key, value), values.Portable(value)
		})
	}
	return filepath.Join(p.Out, name)
}

// folderName spells the settings out. Where a file name cannot do that, a hash keeps them apart from others.
func folderName(algo, env string, point values.Point, show func(key, value string) (shown, hashed string)) string {
	const longest = 150
	if env == "" {
		env = "data"
	}
	name := algo + "-" + envname.Short(env)
	exact, whole := plainEnv.MatchString(env), fmt.Sprintf("%s %q", algo, env)
	for _, key := range slices.Sorted(maps.Keys(point)) {
		value := values.Quoted(algo, key, point[key])
		shown, hashed := show(key, value)
		name += "-" + key + "=" + strings.NewReplacer(", ", "x", "[", "", "]", "").Replace(shown)
		exact = exact && shown == value && plainValue.MatchString(key+"="+value) && (strings.HasPrefix(key, "net_arch") || value[0] != '[')
		whole += fmt.Sprintf(" %q %q", key, hashed)
	}
	if name = unsafeText.ReplaceAllString(name, "_"); exact && len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%.*s-%.4x", longest, name, sha256.Sum256([]byte(whole)))
}

// checkGoEnv explains an env that does not open, if its runs were begun by a program that has registered it.
func (p *Planner) checkGoEnv(c *experiment.Config) error {
	for _, path := range glob(p.Out, "*/"+store.ConfigFile) {
		folder := store.At(filepath.Dir(path))
		if config, _ := folder.Config(); config.Text("env") == c.Env && len(c.Remote) == 0 {
			return folder.CheckGoEnv(c.Env)
		}
	}
	return nil
}

// glob is [filepath.Glob] within a folder whose own name is no pattern.
func glob(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are valid.
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
