// Package tensorboard writes scalars to the event files that TensorBoard reads.
package tensorboard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// TensorBoard reads a folder's files in the order of their names, so the time
// comes next to the prefix. The suffix tells our files from other programs'.
const prefix, suffix = "events.out.tfevents.", ".gymbridge"

// Field numbers in TensorFlow's event.proto and summary.proto.
const (
	eventWallTime, eventStep, eventFileVersion, eventSummary = 1, 2, 3, 5
	eventSessionLog, sessionStatus, statusStart              = 7, 1, 1
	summaryValue                                             = 1
	valueTag, valueSimple                                    = 1, 2
)

// Scalar is one named value.
type Scalar struct {
	Name  string
	Value float64
}

// Writer continues the events of a folder, in a new file. It is not safe for concurrent use.
type Writer struct {
	dir  string
	kept int      // the step of the last scalars in the earlier files
	file *os.File // nil until there is something to write
}

// Open drops the events after lastStep from the files that earlier writers made in dir. It
// shortens the files in place, since a running TensorBoard freezes if one that it reads goes.
// The writer is usable even after an error, since TensorBoard drops the steps that a new file repeats.
func Open(dir string, lastStep int) (*Writer, error) {
	w := &Writer{dir: dir}
	names, err := fs.Glob(os.DirFS(dir), prefix+"*"+suffix)
	for _, name := range names {
		data, fileErr := os.ReadFile(filepath.Join(dir, name))
		size, step := wholeEventsUpTo(data, lastStep)
		if w.kept = max(w.kept, step); size < len(data) {
			fileErr = os.Truncate(filepath.Join(dir, name), int64(size))
		}
		err = errors.Join(err, fileErr)
	}
	return w, err
}

// Kept returns the step of the last scalars that [Open] kept, or 0.
func (w *Writer) Kept() int { return w.kept }

// Add records the scalars as float32. A running TensorBoard can read them as soon as Add returns.
func (w *Writer) Add(step int, wall time.Time, scalars ...Scalar) (err error) {
	var records, summary []byte
	if w.file == nil {
		now := time.Now()
		name := fmt.Sprintf("%s%010d.%09d%s", prefix, now.Unix(), now.Nanosecond(), suffix)
		if w.file, err = os.OpenFile(filepath.Join(w.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return err
		}
		// A start makes a running TensorBoard forget what it has read from that step on. It passes
		// over the first start that it sees, and older files have none, so the start is written twice.
		session := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), statusStart)
		start := frame(appendBytes(newEvent(w.kept+1, now), eventSessionLog, session))
		records = slices.Concat(frame(appendBytes(newEvent(0, now), eventFileVersion, []byte("brain.Event:2"))), start, start)
	}
	for _, s := range scalars {
		// A reader drops the whole event for one tag that is not UTF-8.
		value := appendBytes(nil, valueTag, []byte(strings.ToValidUTF8(s.Name, "?")))
		value = protowire.AppendTag(value, valueSimple, protowire.Fixed32Type)
		summary = appendBytes(summary, summaryValue, protowire.AppendFixed32(value, math.Float32bits(float32(s.Value))))
	}
	_, err = w.file.Write(append(records, frame(appendBytes(newEvent(step, wall), eventSummary, summary))...))
	return err
}

// Close closes the file, if there is one.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}

func newEvent(step int, wall time.Time) []byte {
	event := protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type)
	event = protowire.AppendFixed64(event, math.Float64bits(float64(wall.UnixMicro())/1e6))
	event = protowire.AppendTag(event, eventStep, protowire.VarintType)
	return protowire.AppendVarint(event, uint64(step))
}

func appendBytes(message []byte, field protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), content)
}

// frame makes a TFRecord of event: its length, then itself, each with a checksum.
func frame(event []byte) []byte {
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(event)))
	return appendChecked(appendChecked(nil, length), event)
}

func appendChecked(record, data []byte) []byte {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(append(record, data...), bits.RotateLeft32(sum, -15)+0xa282ead8)
}

// wholeEventsUpTo returns how many bytes come before the first event that is
// torn or later than lastStep, and the step of the last scalars among them.
func wholeEventsUpTo(data []byte, lastStep int) (size, scalarsStep int) {
	const header, footer = 8 + 4, 4 // the length and its checksum; the event's checksum
	for rest := data; len(rest) >= header+footer; rest = data[size:] {
		length := binary.LittleEndian.Uint64(rest)
		if length > uint64(len(rest)-header-footer) {
			break
		}
		event := rest[header : header+length]
		step, hasScalars := describe(event)
		if step > lastStep || !bytes.HasPrefix(rest, frame(event)) {
			break
		}
		if size += header + len(event) + footer; hasScalars {
			scalarsStep = step
		}
	}
	return size, scalarsStep
}

func describe(event []byte) (step int, hasScalars bool) {
	for {
		field, _, size := protowire.ConsumeField(event)
		if size < 0 {
			return step, hasScalars
		}
		if field == eventStep {
			value, _ := protowire.ConsumeVarint(event[protowire.SizeTag(field):])
			step = int(value)
		}
		event, hasScalars = event[size:], hasScalars || field == eventSummary
	}
}
