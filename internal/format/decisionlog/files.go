package decisionlog

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// Folder is where a run folder has its log.
const Folder = "decisions"

const (
	format, version = "gymbridge decisions", 1
	// fileBytes is the size at which a file is followed by the next.
	fileBytes = 16 << 20
)

type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Spec    envs.Spec `json:"spec"`
}

var fileName = regexp.MustCompile(`^\d{9}\.log$`)

// list returns the files of a log, oldest first.
func list(dir string) (files []fs.FileInfo) {
	entries, _ := os.ReadDir(dir) // A folder that cannot be read is no log.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && fileName.MatchString(entry.Name()) {
			files = append(files, info)
		}
	}
	return files
}

// Find returns the log that a path stands for: that of a run folder, or the folder of a log itself.
func Find(path string) (dir string, found bool) {
	for _, dir := range []string{filepath.Join(path, Folder), path} {
		if len(list(dir)) > 0 {
			return dir, true
		}
	}
	return "", false
}

// BytesSince returns how much of the end of a log holds all that was written since a time.
func BytesSince(dir string, since time.Time) (total int64) {
	const coarsestClock = 2 * time.Second // This is that of FAT.
	for _, file := range list(dir) {
		if total > 0 || file.ModTime().After(since.Add(-coarsestClock)) {
			total += file.Size()
		}
	}
	return total
}

// Writer adds blocks to a log, in files of its own. It deletes the oldest files once all of them pass its limit.
type Writer struct {
	dir         string
	header      []byte
	limit, size int64
	file        *os.File
}

// NewWriter returns a writer of the log in dir, which is to stay within limit bytes.
func NewWriter(dir string, spec envs.Spec, limit int64) (*Writer, error) {
	text, err := json.Marshal(header{format, version, spec})
	if err != nil {
		return nil, err
	}
	return &Writer{dir: dir, header: text, limit: limit}, os.MkdirAll(dir, 0o777)
}

// Write adds a block of records from [Codec.Append]. After an error, the block is lost and the writer can go on.
func (w *Writer) Write(records []byte) error {
	if w.file != nil && w.size >= w.fileLimit() {
		if err := w.closeFile(); err != nil {
			return err
		}
	}
	if w.file == nil {
		if err := w.begin(); err != nil {
			return err
		}
	}
	return w.writeBlock(records)
}

func (w *Writer) fileLimit() int64 { return min(fileBytes, w.limit/8) }

// writeBlock writes where the last whole block ends, and so over any part of one that failed.
func (w *Writer) writeBlock(content []byte) error {
	prefix := le.AppendUint32(le.AppendUint32(nil, uint32(len(content))), crc32.ChecksumIEEE(content))
	_, err := w.file.WriteAt(prefix, w.size)
	if err == nil {
		_, err = w.file.WriteAt(content, w.size+int64(len(prefix)))
	}
	if err != nil {
		_ = w.file.Truncate(w.size) // A reader stops at what stays.
		return err
	}
	w.size += int64(len(prefix) + len(content))
	return nil
}

// begin makes room for the next file, and starts it.
func (w *Writer) begin() (err error) {
	files, number, total := list(w.dir), 0, w.fileLimit()
	for i := len(files) - 1; i >= 0; i-- {
		if total += files[i].Size(); i == len(files)-1 {
			number, _ = strconv.Atoi(strings.TrimSuffix(files[i].Name(), ".log"))
		} else if total > w.limit {
			_ = os.Remove(filepath.Join(w.dir, files[i].Name())) // If a reader holds it, the next file's turn removes it.
		}
	}
	path := filepath.Join(w.dir, fmt.Sprintf("%09d.log", number+1))
	if w.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return err
	}
	w.size = 0
	if err := w.writeBlock(w.header); err != nil {
		return cmp.Or(err, w.closeFile(), os.Remove(path))
	}
	return nil
}

func (w *Writer) closeFile() error {
	file := w.file
	w.file = nil
	return file.Close()
}

// Close puts the last file on the disk.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	return cmp.Or(w.file.Sync(), w.closeFile())
}

// Read calls visit with each record of the log in dir, oldest first, and returns the log's spec. A record is valid
// only during the call. If tail is not 0, Read takes only the newest files, as many as hold that many bytes.
// It reads each file up to its first block that is torn or damaged, and may run beside a writer.
func Read(dir string, tail int64, visit func(*Record) error) (spec envs.Spec, err error) {
	files := list(dir)
	for i, total := len(files)-1, int64(0); i > 0 && tail > 0; i-- {
		if total += files[i].Size(); total >= tail {
			files = files[i:]
			break
		}
	}
	for _, info := range files {
		path := filepath.Join(dir, info.Name())
		if err := readFile(path, &spec, visit); err != nil && !errors.Is(err, fs.ErrNotExist) { // The writer may have deleted it.
			return spec, fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return spec, nil
}

func readFile(path string, spec *envs.Spec, visit func(*Record) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var codec *Codec
	var block bytes.Buffer
	var record Record
	for r := bufio.NewReader(file); ; {
		if whole, err := readBlock(r, &block); !whole {
			return err
		}
		if codec == nil {
			if err := readHeader(block.Bytes(), spec); err != nil {
				return err
			}
			codec = NewCodec(*spec)
			continue
		}
		for d := (cursor{rest: block.Bytes()}); len(d.rest) > 0; {
			if err := codec.next(&d, &record); err != nil {
				return err
			}
			if err := visit(&record); err != nil {
				return err
			}
		}
	}
}

// readBlock lets dst grow only as bytes arrive, since a damaged length may be anything.
func readBlock(r io.Reader, dst *bytes.Buffer) (whole bool, err error) {
	var prefix [8]byte
	dst.Reset()
	if _, err = io.ReadFull(r, prefix[:]); err == nil {
		_, err = io.CopyN(dst, r, int64(le.Uint32(prefix[:])))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return false, nil
	}
	return err == nil && dst.Len() > 0 && crc32.ChecksumIEEE(dst.Bytes()) == le.Uint32(prefix[4:]), err
}

// readHeader sets spec, which must have the same spaces if an earlier file has set it.
func readHeader(text []byte, spec *envs.Spec) error {
	var h header
	if json.Unmarshal(text, &h) != nil || h.Format != format {
		return errors.New("it is not a log of decisions")
	} else if h.Version != version {
		return fmt.Errorf("its format has version %d; upgrade gymbridge", h.Version)
	} else if err := h.Spec.Validate(); err != nil {
		return err
	}
	if spec.Action.Kind != "" && !SameSpaces(*spec, h.Spec) {
		return errors.New("its spaces differ from those of the files before it; keep the logs of different runs apart")
	}
	*spec = h.Spec
	return nil
}

// SameSpaces reports whether the records of one spec are also those of the other.
func SameSpaces(a, b envs.Spec) bool {
	one, _ := json.Marshal([]envs.Space{a.Observation, a.Action}) // Spaces always encode.
	other, _ := json.Marshal([]envs.Space{b.Observation, b.Action})
	return bytes.Equal(one, other)
}
