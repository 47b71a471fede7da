package runner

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
	"sync/atomic"
	"time"

	"github.com/gymbridge/gymbridge/internal/protocol/shim"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// joinTimeout ends the wait for a cluster. Ray itself would try an address for many minutes.
const joinTimeout = time.Minute

// cluster runs jobs as Ray tasks, through the driver in py/gymbridge/_ray.py.
type cluster struct {
	cores int
	// args make the binary that the nodes get a worker.
	args []string

	driver  *exec.Cmd
	input   io.WriteCloser
	sending sync.Mutex
	// gone is closed once the driver says no more.
	gone chan struct{}
	// replies has a chan reply for each task's id.
	replies sync.Map
	lastID  atomic.Int32
}

// task asks the driver to run a job.
type task struct {
	ID     int32    `json:"id"`
	Name   string   `json:"name"`
	Cores  int      `json:"cores"`
	Memory int64    `json:"memory"` // bytes
	Args   []string `json:"args"`
	Order  request  `json:"order"`
	// Files maps paths on the node, below run/ or code/, to those here.
	Files      map[string]string `json:"files"`
	Checkpoint string            `json:"checkpoint"`
	// Inbox is where the driver puts each copy of the run that comes back.
	Inbox string `json:"inbox"`
}

// reply is a line from the driver. The first has only Cores or Error.
type reply struct {
	event
	Cores   int    `json:"cores"`
	ID      int32  `json:"id"`
	Log     string `json:"log"`
	Arrived string `json:"arrived"`
	Ended   bool   `json:"ended"`
}

func (p *Pool) joinCluster(ctx context.Context, python string) (*cluster, error) {
	binary, address, log := p.Worker[0], p.Ray, logWriter{p.Log}
	warnIfDynamic(binary, log)
	args, program := shim.RayDriver()
	python = shim.Interpreter(python)
	c := &cluster{args: p.Worker[1:], driver: exec.Command(python, args...), gone: make(chan struct{})}
	c.driver.Stderr, c.driver.WaitDelay = log, time.Second
	input, err1 := c.driver.StdinPipe()
	output, err2 := c.driver.StdoutPipe()
	if err := cmp.Or(err1, err2, c.driver.Start()); err != nil {
		return nil, usage.Errorf("--ray cannot run Python (%w); name one that has Ray with --python or $GYMBRIDGE_PYTHON", err)
	}
	c.input = input
	greeting := make(chan reply, 1)
	c.replies.Store(int32(0), greeting)
	go func() {
		defer close(c.gone)
		_, _ = input.Write(program) // If this fails, the missing greeting says more.
		lines := bufio.NewScanner(output)
		lines.Buffer(nil, 1<<30)
		for lines.Scan() && !strings.HasSuffix(strings.TrimSpace(lines.Text()), wire.Ready) {
			fmt.Fprintln(log, lines.Text())
		}
		c.send(map[string]string{"address": address, "binary": binary})
		for n := (reply{}); lines.Scan() && json.Unmarshal(lines.Bytes(), &n) == nil; n = (reply{}) {
			if job, ok := c.replies.Load(n.ID); ok {
				job.(chan reply) <- n
			}
		}
	}()
	var first reply
	select {
	case first = <-greeting:
	case <-c.gone:
		first.Error = fmt.Sprintf("%s ended before it joined the Ray cluster at %s; it must be Python 3.10 or newer", python, address)
		if len(greeting) > 0 {
			first = <-greeting
		}
	case <-ctx.Done():
		first.Error = "the wait for Ray was interrupted"
	case <-time.After(joinTimeout):
		first.Error = fmt.Sprintf("no Ray cluster answered at %s within %v; check the address with `ray status`", address, joinTimeout)
	}
	if first.Error != "" {
		_ = c.close(0)
		return nil, cmp.Or(context.Cause(ctx), usage.Errorf("%s", first.Error))
	}
	c.cores = first.Cores
	return c, nil
}

// warnIfDynamic warns of a binary that needs libraries which a node may lack.
func warnIfDynamic(binary string, log io.Writer) {
	file, err := elf.Open(binary)
	if err != nil {
		return // Only on Linux can it be static.
	}
	defer file.Close()
	if libraries, _ := file.ImportedLibraries(); len(libraries) > 0 {
		fmt.Fprintf(log, "warning: the nodes need this machine's %s; for a static gymbridge, build it with CGO_ENABLED=0\n", strings.Join(libraries, " and "))
	}
}

func (c *cluster) send(message any) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = json.NewEncoder(c.input).Encode(message) // A dead driver closes gone.
}

func (c *cluster) close(grace time.Duration) error {
	_ = c.input.Close()
	defer time.AfterFunc(grace, func() { _ = c.driver.Process.Kill() }).Stop()
	return c.driver.Wait()
}

func (c *cluster) train(ctx context.Context, j job, log *os.File, progress func(steps int)) error {
	remote, err := newRemoteRun(j)
	if err != nil {
		return err
	}
	defer remote.close()
	id, replies := c.lastID.Add(1), make(chan reply)
	c.replies.Store(id, replies)
	defer c.replies.Delete(id)
	// A checkpoint holds the buffers, and passes through the task's memory on its way back.
	memory := int64(processBytes + 2*j.bufferBytes)
	// The driver may be busy replying about other jobs, so nothing here may wait for it.
	go c.send(task{id, filepath.Base(j.Folder.Dir), j.cores(), memory, c.args, remote.request, remote.files, store.CheckpointFile, remote.inbox})
	defer context.AfterFunc(ctx, func() { c.send(map[string]bool{"stop": true}) })()
	for {
		select {
		case <-c.gone:
			return cmp.Or(err, errors.New("the link to Ray was lost; sweep again to resume from the last copy that came back"))
		case r := <-replies:
			_, _ = log.WriteString(r.Log)
			if err = cmp.Or(err, r.handle(progress)); r.Arrived != "" {
				err = cmp.Or(remote.receive(store.At(r.Arrived), log), err)
			}
			if r.Ended {
				return err
			}
		}
	}
}
