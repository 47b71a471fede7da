package card

import (
	"bytes"
	_ "embed"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

//go:embed readme.tmpl
var readme string

// twins are the native envs that Gymnasium has too: those registered before a program's main package began.
var twins = envs.IDs()

// page is what readme.tmpl shows.
type page struct {
	Config, Played *experiment.Config
	Policy         *policyfile.Policy
	Program        string
	Best           bool
	Evaluation     *experiment.Evaluation
	// Steps is 0 if the run has not finished.
	Steps        int
	Versions     store.Versions
	Video, Curve string
	// Withheld are the keys of the private values, and ChangedArgs the env arguments that the evaluation changed.
	Withheld, ChangedArgs []string
}

// redact takes the private values out of the configs. The policy leaves them out when it is written.
func (p *page) redact() {
	for _, name := range slices.Sorted(maps.Keys(p.Played.EnvArgs)) {
		if trained, ok := p.Config.EnvArgs[name]; !ok || !reflect.DeepEqual(trained, p.Played.EnvArgs[name]) {
			p.ChangedArgs = append(p.ChangedArgs, name)
		}
	}
	p.Withheld = slices.Concat(settings.Of(p.Config, p.Config.Learner).Redact(), settings.Of(p.Played).Redact())
	p.Withheld = slices.Compact(slices.Sorted(slices.Values(p.Withheld)))
}

// IsBest reports whether the run's evaluations picked the policy.
func (p *page) IsBest() bool { return p.Best || p.Config.FinalPolicy == "best" }

// RunEvalSeed returns the seed of those evaluations.
func (p *page) RunEvalSeed() uint64 {
	seed, _ := p.Config.EvalSeeds()
	return seed
}

// Cloned reports whether the policy learned from demonstrations alone. Its run then counts their rows as steps.
func (p *page) Cloned() bool { return p.Config.Algo == catalog.Cloning.Name }

func (p *page) render() ([]byte, error) {
	// Users' text goes through code in Markdown and through quote in YAML, whose escapes include Go's.
	t, err := template.New(readmeFile).Funcs(template.FuncMap{
		"percent": func(share float64) string { return fmt.Sprintf("%.3g%%", 100*share) },
		"code":    code, "quote": func(text string) string { return strconv.Quote(printable(text)) },
	}).Parse(readme)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = t.Execute(&out, p)
	return out.Bytes(), err
}

// notes tell the author what the card lacks.
func (p *page) notes() (notes []string) {
	for _, key := range p.Withheld {
		notes = append(notes, fmt.Sprintf("%s may be private, so the card's files leave out its value", key))
	}
	for _, file := range p.Files() {
		if file.Pickled {
			notes = append(notes, fmt.Sprintf("%s file, %s, is left out, since it holds a pickle and this machine's paths; "+
				"for others to evaluate the policy, publish %[1]s source", file.Whose, file.Name))
		} else {
			notes = append(notes, fmt.Sprintf("%s file is left out; for others to evaluate the policy, add %s and what it imports", file.Whose, file.Name))
		}
	}
	if p.Video == "replay.gif" {
		notes = append(notes, "the video is a GIF; the Hub's preview takes replay.mp4, which needs ffmpeg")
	}
	if p.Steps == 0 {
		notes = append(notes, "the run has not finished, and the card says so")
	}
	return notes
}

// Name is the env's, without its file or module.
func (p *page) Name() string { return envname.Short(p.Config.Env) }

// codeFile is a Python file that an evaluation runs, and that a card lacks.
type codeFile struct {
	Name, Whose string
	Pickled     bool
}

// Files are those that define the env, its wrappers and the opponent, each once.
func (p *page) Files() (files []codeFile) {
	add := func(source, whose string) {
		name := source[:max(0, strings.LastIndex(source, ":"))]
		if strings.HasSuffix(strings.ToLower(name), ".py") && !slices.ContainsFunc(files, func(f codeFile) bool { return f.Name == name }) {
			files = append(files, codeFile{name, whose, envname.IsPickled(name)})
		}
	}
	add(p.Config.Env, "the env's")
	for _, wrapper := range p.Config.Wrappers {
		add(wrapper.Name, "a wrapper's")
	}
	add(p.Config.EvalOpponent, "the opponent's")
	return files
}

// Redacted reports whether a reader must supply some of the settings.
func (p *page) Redacted() bool {
	return bytes.Contains(settings.Of(p.Config, p.Config.Learner).YAML(), []byte(redact.Mark))
}

// InGo reports whether the env is a Go one of the author's own program.
func (p *page) InGo() bool { return p.Versions.GoEnv() && !slices.Contains(twins, p.Config.Env) }

// Wrapped reports whether anything lies between the env and the policy.
func (p *page) Wrapped() bool { return len(p.Policy.Env.Wrappers) > 0 || p.Policy.Env.FrameStack > 0 }

// InGymnasium reports whether the env's id and arguments are enough to open it in Python.
func (p *page) InGymnasium() bool {
	return p.Policy.Agents == nil && !p.InGo() && !p.Wrapped() && !strings.Contains(p.Config.Env, ":")
}

// TakesMask reports whether the policy needs a mask beside each observation.
func (p *page) TakesMask() bool {
	return p.Policy.Mask == policyfile.MaskUsed && p.Policy.Env.MaskSource != envs.MaskFromObservation
}

// seat is one of a game's policies, and the agents that have it.
type seat struct {
	*page
	Agents []string
}

// Seats describe a game's policies. There are none for an ordinary env.
func (p *page) Seats() (seats []seat) {
	for _, member := range p.Policy.Members() {
		s := seat{page: &page{Policy: member}}
		for _, a := range p.Policy.Agents {
			if a.Policy == member.Name {
				s.Agents = append(s.Agents, a.Agent)
			}
		}
		if s.Agents != nil {
			seats = append(seats, s)
		}
	}
	return seats
}

// Setting returns a list or a map of the run's config as YAML, or nothing if it is empty.
func (p *page) Setting(key string) string {
	if text := settings.Of(p.Config).Values(key)[key]; text != "[]" && text != "{}" {
		return text
	}
	return ""
}

func (p *page) Return() string { return digits.Spread(p.Evaluation.Mean, p.Evaluation.Std) }

// MeanReward is the return as the Hub's cards spell it.
func (p *page) MeanReward() string { return strings.Replace(p.Return(), "±", "+/-", 1) }

// Args returns a config's env arguments as YAML, or nothing if it has none.
func (*page) Args(c *experiment.Config) string {
	if len(c.EnvArgs) == 0 {
		return ""
	}
	return settings.Of(c).Values("env_args")["env_args"]
}

// GoFields are those of an [envs.Observation] that the policy reads.
func (p *page) GoFields() string {
	leaves := p.Policy.Env.Observation.Leaves()
	var fields []string
	if slices.ContainsFunc(leaves, func(leaf envs.Leaf) bool { return !leaf.IsImage() }) {
		fields = append(fields, "Values: values")
	}
	if slices.ContainsFunc(leaves, envs.Leaf.IsImage) {
		fields = append(fields, "Pixels: pixels")
	}
	if p.TakesMask() {
		fields = append(fields, "Mask: mask")
	}
	return strings.Join(fields, ", ")
}

// Command repeats the evaluation, in the card's folder.
func (p *page) Command() string {
	words := []string{usage.Quote(p.Program), "eval . --episodes", strconv.Itoa(p.Evaluation.Episodes), "--seed", fmt.Sprint(p.Played.Seed)}
	if p.Played.Backend != p.Config.Backend {
		words = append(words, "--backend", p.Played.Backend)
	}
	if p.Played.EvalMaxSteps != p.Config.EvalMaxSteps {
		words = append(words, "--eval-max-steps", strconv.Itoa(p.Played.EvalMaxSteps))
	}
	for _, name := range p.ChangedArgs {
		if _, kept := p.Played.EnvArgs[name]; kept {
			played, _ := settings.Of(p.Played).Find("env_args." + name)
			words = append(words, "--env-arg", usage.Quote(name+"="+played.String()))
		}
	}
	return printable(strings.Join(words, " "))
}

// printable keeps text on its line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}

// code returns a Markdown code span, in which no character is markup.
func code(value any) string {
	text, fence := printable(fmt.Sprint(value)), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}
