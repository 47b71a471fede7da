package decisionlog

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

var spec = envs.Spec{Observation: envs.Space{Kind: envs.KindBox, DType: "float64", Shape: []int{1}, Low: envs.Bounds{0}, High: envs.Bounds{9}}, Action: envs.Discrete(2)}

func obs(x float64) envs.Observation {
	return envs.Observation{Values: []float64{x + 0.1}, Mask: []bool{true, false}}
}

// write gives each record a block.
func write(t *testing.T, dir string, limit int64, records ...Record) {
	t.Helper()
	w, err := NewWriter(dir, spec, limit)
	for i := 0; i < len(records) && err == nil; i++ {
		err = w.Write(NewCodec(spec).Append(nil, &records[i]))
	}
	if err != nil || w.Close() != nil {
		t.Fatal(err)
	}
}

func decided(id, step uint64) Record {
	return Record{Kind: Decided, ID: id, Episode: 1, Step: step, Observation: obs(float64(id)), Action: []float64{0}, LogProb: -float64(id)}
}

func rewarded(id uint64) Record { return Record{Kind: Rewarded, ID: id, Reward: float64(10 * id)} }

func TestEpisodesSplitWhereARewardOrARecordIsMissing(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, 1<<30, decided(1, 0), decided(2, 1), decided(3, 2), decided(4, 3), decided(6, 5), rewarded(6), rewarded(4), rewarded(3),
		Record{Kind: Truncated, ID: 6, Episode: 1, Observation: obs(7)})
	write(t, dir, 1<<30, rewarded(1))
	piece := func(id float64, first, ended bool) Episode {
		return Episode{[]envs.Observation{obs(id), obs(id + 1)}, [][]float64{{0}}, []float64{10 * id}, []float64{-id}, first, ended, false}
	}
	log, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	want := []Episode{piece(1, true, false), piece(3, false, false), piece(6, false, true)}
	for e := range log.Episodes() {
		if len(want) == 0 || !reflect.DeepEqual(e, want[0]) {
			t.Fatalf("got %+v, want the first of %+v", e, want)
		}
		want = want[1:]
	}
	if len(want) > 0 || log.Incomplete != 2 {
		t.Errorf("%d episodes are missing, and %d decisions are incomplete", len(want), log.Incomplete)
	}
}

func count(t *testing.T, dir string, tail int64) (n int, last uint64) {
	t.Helper()
	if _, err := Read(dir, tail, func(r *Record) error { n, last = n+1, r.ID; return nil }); err != nil {
		t.Fatal(err)
	}
	return n, last
}

func TestAFileIsReadUpToWhereItIsTornOrDamaged(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, 1<<30, rewarded(1), rewarded(2))
	write(t, dir, 1<<30, rewarded(3))
	path := filepath.Join(dir, "000000001.log")
	whole, _ := os.ReadFile(path)
	const blockBytes = 8 + 25
	for at := range whole {
		damaged := append([]byte{}, whole...)
		damaged[at] ^= 0x80
		for _, content := range [][]byte{whole[:at], damaged} {
			want := 1
			if at >= len(whole)-blockBytes {
				want = 2
			}
			if err := os.WriteFile(path, content, 0o666); err != nil {
				t.Fatal(err)
			} else if n, last := count(t, dir, 0); n != want || last != 3 {
				t.Fatalf("a fault at byte %d leaves %d records, up to %d", at, n, last)
			}
		}
	}
}

func TestTheOldestFilesMakeRoom(t *testing.T) {
	const limit = 8000
	dir, records := t.TempDir(), make([]Record, 1000)
	for i := range records {
		records[i] = rewarded(uint64(i + 1))
	}
	write(t, dir, limit, records...)
	var total int64
	for _, file := range list(dir) {
		total += file.Size()
	}
	all, last := count(t, dir, 0)
	if tail, _ := count(t, dir, 2000); total > limit+33 || total < limit/2 || last != 1000 || tail == 0 || tail > all/2 {
		t.Errorf("%d bytes hold %d records up to %d, and the tail has %d", total, all, last, tail)
	}
}
