package traced

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/internal/protocol/shim"
	"github.com/gymbridge/gymbridge/py"
)

// request and reply are lines of JSON. py/gymbridge/_network/serve.py has the other side.
type request struct {
	Call Call   `json:"call"`
	Seed uint64 `json:"seed"`
	// Inputs, if any, are for the instance that was traced, in place of a new one from the seed.
	Inputs []byte `json:"inputs,omitempty"`
}

type reply struct {
	Module
	Weights []byte `json:"weights"`
	Outputs []byte `json:"outputs"`
	Error   string `json:"error"`
}

// process is an interpreter that traces modules.
type process struct {
	python string
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	ready  bool // It has greeted.
}

// ask sends a request, and starts Python if need be. The library must be locked.
func (l *Library) ask(ctx context.Context, python string, r request) (answer reply, err error) {
	line, err := json.Marshal(r)
	if err != nil {
		return answer, fmt.Errorf("network_args cannot be sent to Python: %w", err)
	}
	if python = shim.Interpreter(python); l.python == nil || l.python.python != python {
		l.stop()
		if l.python, err = start(python, l.log); err != nil {
			return answer, fmt.Errorf("cannot start Python to trace it: %w; name one that has PyTorch with --python", err)
		}
	}
	p := l.python
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	if err := p.exchange(line, &answer); err != nil {
		l.stop()
		return answer, cmp.Or(context.Cause(ctx), fmt.Errorf("%s ended while it traced the module (%v); run the module by itself to see why", python, p.cmd.ProcessState))
	}
	if answer.Error != "" {
		l.stop() // The user's code may have left it in any state.
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

func (p *process) exchange(request []byte, answer *reply) error {
	// Python reads ahead on its input, so a request must wait for the greeting. A sitecustomize may print before that.
	for !p.ready {
		line, err := p.output.ReadString('\n')
		if err != nil {
			return err
		}
		p.ready = strings.HasSuffix(line, "gymbridge: ready\n")
	}
	_, _ = p.input.Write(append(request, '\n')) // A Python that lacks PyTorch has answered already.
	line, err := p.output.ReadBytes('\n')
	return cmp.Or(err, json.Unmarshal(line, answer))
}

func start(python string, log io.Writer) (*process, error) {
	cmd := exec.Command(python, "-u", "-c", "import sys; exec(sys.stdin.buffer.readline())", "gymbridge-tracer")
	cmd.Stderr, cmd.WaitDelay = log, time.Second
	input, err1 := cmd.StdinPipe()
	output, err2 := cmd.StdoutPipe()
	if err := cmp.Or(err1, err2, cmd.Start()); err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintf(input, "s = %s; boot = {'__name__': 'boot'}; exec(s['_network/boot'], boot); boot['main'](s)\n", marshal(sources())) // The first reply reports a failure.
	return &process{python: python, cmd: cmd, input: input, output: bufio.NewReader(output)}, nil
}

// sources maps the embedded modules, such as "_torch/__init__", to their text.
func sources() map[string]string {
	texts := map[string]string{}
	files, _ := fs.Glob(py.Sources, "gymbridge/_*/*.py") // The pattern is valid.
	for _, file := range files {
		text, _ := py.Sources.ReadFile(file)
		texts[strings.TrimSuffix(strings.TrimPrefix(file, "gymbridge/"), ".py")] = string(text)
	}
	return texts
}

// Close ends the library's own Python, if it is open. A later request starts it again.
func (l *Library) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop()
}

func (l *Library) stop() {
	if p := l.python; p != nil {
		_ = p.input.Close()
		defer time.AfterFunc(5*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
		_ = p.cmd.Wait() // Its work is done or has been reported.
		l.python = nil
	}
}

func toBytes(values []float32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // It cannot fail on this type.
	return data
}

func toFloats(data []byte) []float32 {
	values := make([]float32, len(data)/4)
	_, _ = binary.Decode(data, binary.LittleEndian, values) // The data is long enough.
	return values
}
