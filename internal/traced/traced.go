// Package traced has Python trace a user's PyTorch modules into networks that are
// data, and keeps those with their initial weights, so that training needs no PyTorch.
package traced

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

// File is where a run folder keeps its [Library]. The file's manifest lists each [Module].
// A tensor KEY.SEED holds the initial parameters that a seed gives, where KEY is the first
// 8 bytes, in hex, of the SHA-256 of the JSON of the module's [Call].
const File = "modules.safetensors"

var format = tensorfile.Format{Name: "gymbridge-modules", Version: 1}

// Call is how a module is made: Factory(Space, *Sizes, **Args).
type Call struct {
	// Factory is file.py:name or module:name.
	Factory string `json:"factory"`
	// Space is the observation as the module sees it. It is nil for an auxiliary
	// loss, whose Sizes are the widths of the features and of the action.
	Space *envs.Space `json:"space,omitempty"`
	Sizes []int       `json:"sizes,omitempty"`
	Args  envs.Args   `json:"args,omitempty"`
	// Depths has a number for each leaf of Space: how many of an image's channels
	// come last in a row of inputs, and 1 for any other array.
	Depths []int `json:"depths,omitempty"`
}

func (c Call) key() string { return fmt.Sprintf("%.8x", sha256.Sum256(marshal(c))) }

func marshal(value any) []byte {
	text, _ := json.Marshal(value) // Sending a call to Python reports one that has no JSON.
	return text
}

// Module is what tracing a call has found.
type Module struct {
	Call    Call                `json:"call"`
	Network netfile.Description `json:"network"`
	// Takes names the arguments of an auxiliary loss.
	Takes []string `json:"takes,omitempty"`
	// Notes are for the log of each run.
	Notes []string `json:"notes,omitempty"`
}

// Reference runs a module in PyTorch on rows of inputs. It also returns the weights that it used.
type Reference func(inputs []float32) (outputs, weights []float32, err error)

// Library has traced modules and their initial weights. For what it lacks, it asks its parent,
// or else Python, which then stays open until Close. It is safe for concurrent use.
type Library struct {
	// NoWeights marks the library of a learner that is built only to check its settings, and so draws none.
	NoWeights bool

	parent *Library
	log    io.Writer

	mu      sync.Mutex
	modules map[string]*Module   // by the key of the call
	weights map[string][]float32 // by that key and the seed
	python  *process
}

// NewLibrary returns an empty one. A parent, if not nil, lets the runs of a study share their work,
// while each one's library holds only what it needs. Log receives what the user's code prints.
func NewLibrary(parent *Library, log io.Writer) *Library {
	return &Library{parent: parent, log: log, modules: map[string]*Module{}, weights: map[string][]float32{}}
}

// Trace returns the module of a call. One that is new must first pass check, which may add to its notes.
func (l *Library) Trace(ctx context.Context, python string, call Call, check func(*Module, Reference) error) (*Module, error) {
	return remember(l, l.modules, call.key(), func() (*Module, error) {
		if l.parent != nil {
			return l.parent.Trace(ctx, python, call, check)
		}
		traced, err := l.ask(ctx, python, request{Call: call})
		if err != nil {
			return nil, err
		}
		traced.Call = call
		return &traced.Module, check(&traced.Module, func(inputs []float32) (outputs, weights []float32, err error) {
			ran, err := l.ask(ctx, python, request{Call: call, Inputs: toBytes(inputs)})
			return toFloats(ran.Outputs), toFloats(ran.Weights), err
		})
	})
}

// Weights returns those that PyTorch gives a module that is made after torch.manual_seed(seed).
func (l *Library) Weights(ctx context.Context, python string, m *Module, seed uint64) ([]float32, error) {
	return remember(l, l.weights, fmt.Sprint(m.Call.key(), ".", seed), func() ([]float32, error) {
		if l.parent != nil {
			return l.parent.Weights(ctx, python, m, seed)
		}
		drawn, err := l.ask(ctx, python, request{Call: m.Call, Seed: seed})
		if err == nil && !bytes.Equal(marshal(drawn.Network), marshal(m.Network)) {
			err = errors.New("the module has changed since it was traced for earlier runs; put it back, or choose another --out")
		}
		return toFloats(drawn.Weights), err
	})
}

func remember[T any](l *Library, known map[string]T, key string, find func() (T, error)) (value T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	value, ok := known[key]
	if !ok {
		if value, err = find(); err == nil {
			known[key] = value
		}
	}
	return value, err
}

// Len counts the modules.
func (l *Library) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.modules)
}

// Bytes returns the library as a [File].
func (l *Library) Bytes() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var modules []*Module
	var tensors []tensorfile.Tensor
	for _, key := range slices.Sorted(maps.Keys(l.modules)) {
		modules = append(modules, l.modules[key])
	}
	for _, name := range slices.Sorted(maps.Keys(l.weights)) {
		tensors = append(tensors, tensorfile.Floats(name, l.weights[name]))
	}
	var file bytes.Buffer
	err := tensorfile.Write(&file, format, manifest{modules}, tensors)
	return file.Bytes(), err
}

type manifest struct {
	Modules []*Module `json:"modules"`
}

// Read adds what a [File] holds. A missing file holds nothing.
func (l *Library) Read(path string) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = l.add(data)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w; put it back, or delete it to trace the modules again", path, err)
	}
	return nil
}

func (l *Library) add(data []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var stored manifest
	file, err := tensorfile.Open(bytes.NewReader(data), int64(len(data)), format, &stored)
	if err != nil {
		return err
	}
	for _, m := range stored.Modules {
		if m != nil {
			l.modules[m.Call.key()] = m
		}
	}
	for _, name := range file.Names() {
		if l.weights[name], err = file.AppendFloats(nil, name); err != nil {
			delete(l.weights, name)
			return err
		}
	}
	return nil
}
