package cli

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"unsafe"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// forwardCommand is what py/gymbridge/_policy/child.py starts.
func forwardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "forward", Short: "Run a policy's network for Python's predict", Args: expect(cobra.NoArgs), Hidden: true}
	member := cmd.Flags().Uint("member", 0, "`NUMBER` of the policy in the file of a game")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// The parent may live through a terminal's Ctrl-C. Unlike Ignore, Notify also works on Windows.
		signal.Reset()
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		return forward(cmd.InOrStdin(), os.Stdout, *member)
	}
	return cmd
}

// forward reads a frame that holds a policy's file, and then frames of inputs until in is closed.
// It writes the network's outputs for each, with no frame. Both are rows of little-endian float32s.
func forward(in io.Reader, out io.Writer, member uint) error {
	data, err := wire.ReadFrame(in, nil)
	if err != nil {
		return err
	}
	file, err := policyfile.Parse(data)
	if err != nil {
		return fmt.Errorf("the policy %w", err)
	} else if member >= uint(len(file.Members())) {
		return fmt.Errorf("the file has no policy number %d", member)
	}
	file = file.Members()[member]
	module, err := nn.NewModule(file.Network.Description())
	if err != nil {
		return err
	}
	pass := module.Bind(file.Params, nil)
	var request, reply []byte
	for err == nil {
		if request, err = wire.ReadFrame(in, request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if len(request) == 0 || len(request)%(4*module.Inputs) != 0 {
			return fmt.Errorf("got %d bytes, which are not rows of %d inputs", len(request), module.Inputs)
		}
		// Every supported CPU is little-endian, and the buffer is aligned because it is a whole allocation.
		inputs := unsafe.Slice((*float32)(unsafe.Pointer(&request[0])), len(request)/4)
		if reply, err = binary.Append(reply[:0], binary.LittleEndian, pass.Forward(inputs)); err == nil {
			_, err = out.Write(reply)
		}
	}
	return err
}
