package sweep

import (
	"bufio"
	"cmp"
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/internal/protocol/shim"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Ray itself would try an address for many minutes.
const joinTimeout = time.Minute

// cluster runs jobs as Ray tasks, through the driver in py/gymbridge/_ray.py.
type cluster struct {
	cores int

	driver   *exec.Cmd
	input    io.WriteCloser
	requests *json.Encoder
	gone     chan struct{} // closed once the driver says no more
	jobs     sync.Map      // a chan news for each id

	mu     sync.Mutex // for requests and lastID
	lastID int
}

// task asks the driver to run a job.
type task struct {
	ID     int      `json:"id"`
	Name   string   `json:"name"`
	Cores  int      `json:"cores"`
	Memory int64    `json:"memory"` // bytes
	Args   []string `json:"args"`
	Order  order    `json:"order"`
	// Files maps paths on the node, below run/ or code/, to those here.
	Files      map[string]string `json:"files"`
	Checkpoint string            `json:"checkpoint"`
	// Inbox is where the driver puts each copy of the run that comes back.
	Inbox string `json:"inbox"`
}

// news is a line from the driver. The first has only Cores or Error.
type news struct {
	event
	Cores   int    `json:"cores"`
	ID      int    `json:"id"`
	Log     string `json:"log"`
	Arrived string `json:"arrived"`
	Ended   bool   `json:"ended"`
}

func joinCluster(ctx context.Context, address, python, binary string, log io.Writer) (*cluster, error) {
	warnIfDynamic(binary, log)
	args, program := shim.RayDriver()
	python = shim.Interpreter(python)
	c := &cluster{driver: exec.Command(python, args...), gone: make(chan struct{})}
	c.driver.Stderr, c.driver.WaitDelay = log, time.Second
	input, err1 := c.driver.StdinPipe()
	output, err2 := c.driver.StdoutPipe()
	if err := cmp.Or(err1, err2, c.driver.Start()); err != nil {
		return nil, usage.Errorf("--ray cannot run Python (%w); name one that has Ray with --python or $GYMBRIDGE_PYTHON", err)
	}
	c.input, c.requests = input, json.NewEncoder(input)
	greeting := make(chan news, 1)
	c.jobs.Store(0, greeting)
	go func() {
		defer close(c.gone)
		_, _ = input.Write(program) // the missing greeting says more
		lines := bufio.NewScanner(output)
		lines.Buffer(nil, 1<<30)
		for lines.Scan() && !strings.HasSuffix(strings.TrimSpace(lines.Text()), wire.Ready) {
			fmt.Fprintln(log, lines.Text())
		}
		c.send(map[string]string{"address": address, "binary": binary})
		for n := (news{}); lines.Scan() && json.Unmarshal(lines.Bytes(), &n) == nil; n = (news{}) {
			if job, ok := c.jobs.Load(n.ID); ok {
				job.(chan news) <- n
			}
		}
	}()
	var first news
	select {
	case first = <-greeting:
	case <-c.gone:
		first.Error = fmt.Sprintf("%s ended before it joined the Ray cluster at %s; it must be Python 3.10 or newer", python, address)
		if len(greeting) > 0 {
			first = <-greeting
		}
	case <-ctx.Done():
		c.close(0)
		return nil, context.Cause(ctx)
	case <-time.After(joinTimeout):
		first.Error = fmt.Sprintf("no Ray cluster answered at %s within %v; check the address with `ray status`", address, joinTimeout)
	}
	if first.Error != "" {
		c.close(0)
		return nil, usage.Errorf("%s", first.Error)
	}
	c.cores = first.Cores
	return c, nil
}

// warnIfDynamic tells of a binary that needs libraries which a node may lack.
func warnIfDynamic(binary string, log io.Writer) {
	file, err := elf.Open(binary)
	if err != nil {
		return // only on Linux can it be static
	}
	defer file.Close()
	if libraries, _ := file.ImportedLibraries(); len(libraries) > 0 {
		fmt.Fprintf(log, "warning: the nodes need this machine's %s; for a static gymbridge, build it with CGO_ENABLED=0\n", strings.Join(libraries, " and "))
	}
}

func (c *cluster) send(request any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.requests.Encode(request) // gone tells of a dead driver
}

func (c *cluster) close(grace time.Duration) {
	_ = c.input.Close()
	kill := time.AfterFunc(grace, func() { _ = c.driver.Process.Kill() })
	defer kill.Stop()
	_ = c.driver.Wait()
}

func (c *cluster) run(ctx context.Context, r *Run, log *os.File, progress func(steps int)) error {
	p, err := pack(r)
	if err != nil {
		return err
	}
	defer p.close()
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.mu.Unlock()
	inbox := make(chan news)
	c.jobs.Store(id, inbox)
	defer c.jobs.Delete(id)
	// A checkpoint holds the buffers, and passes through the task's memory on its way back.
	memory := int64(processBytes + 2*r.bufferBytes)
	// The driver may be busy telling us of other jobs, so nothing here may wait on it.
	go c.send(task{id, filepath.Base(r.Dir), r.width(), memory, JobArgs, p.order, p.files, runfolder.Checkpoint, p.inbox})
	defer context.AfterFunc(ctx, func() { c.send(map[string]bool{"stop": true}) })()
	for {
		select {
		case <-c.gone:
			return cmp.Or(err, errors.New("the link to Ray was lost; sweep again to resume from the last copy that came back"))
		case n := <-inbox:
			_, _ = log.WriteString(n.Log)
			if n.Steps > 0 {
				progress(n.Steps)
			}
			if n.Error != "" {
				err = cmp.Or(err, n.cause())
			}
			if n.Arrived != "" {
				err = cmp.Or(p.unpack(n.Arrived, log), err)
			}
			if n.Ended {
				return err
			}
		}
	}
}
