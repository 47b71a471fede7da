//go:build full

package datafile

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

const writeTables = `
import decimal, numpy as np, pandas as pd, pyarrow as pa, pyarrow.parquet as pq

rng, n = np.random.default_rng(0), 1500
frame = pd.DataFrame({
    "episode": 2**60 + rng.integers(50, size=n),
    "at": pd.to_datetime(1_700_000_000 + rng.permutation(n), unit="s"),
    "vector": list(rng.integers(-8, 8, (n, 3)).astype("float32") / 4),
    "small": rng.integers(8, size=n).astype("float16") / 8,
    "count": rng.integers(2**31, 2**32, n).astype("uint32"),
    "region": pd.Categorical(rng.choice(["eu", "us", "südost"], n)),
    "action": rng.choice(["left", "right"], n),
    "reward": [decimal.Decimal(int(x)) / 4 for x in rng.integers(-9, 9, n)],
    "done": rng.random(n) < 0.1,
    "unused": [None] * n,
})
frame.to_csv("log.csv")
frame.to_csv("log.csv.gz")
for compression in ("snappy", "zstd", "gzip", "lz4", "brotli", None):
    frame.to_parquet(f"{compression}.parquet", compression=compression)
table = pa.Table.from_pandas(frame)
pq.write_table(table, "pages.parquet", row_group_size=700, data_page_size=512, data_page_version="2.0", use_dictionary=False)
pq.write_table(table, "spark.parquet", flavor="spark", store_decimal_as_integer=True, use_compliant_nested_type=False)
frame.loc[41, "count"] = None
frame.to_parquet("null.pq")
`

func TestFullTablesThatPandasWrites(t *testing.T) {
	python, dir := os.Getenv("GYMBRIDGE_TEST_ENVS_PYTHON"), t.TempDir()
	if python == "" {
		t.Skip("GYMBRIDGE_TEST_ENVS_PYTHON is not set")
	}
	write := exec.CommandContext(t.Context(), python, "-c", writeTables)
	write.Dir = dir
	if output, err := write.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	read := func(path string) string {
		data, err := Open(t.Context(), path, demos.Options{Columns: envs.Args{"observation": "vector,small,count,region", "step": "at"}})
		if err != nil {
			return err.Error()
		}
		return describe(data)
	}
	want := read(filepath.Join(dir, "log.csv"))
	paths, _ := filepath.Glob(filepath.Join(dir, "*.parquet"))
	if !strings.Contains(want, "region: Discrete(3)) Discrete(2) return") || len(paths) != 8 {
		t.Fatalf("there are %d files, and the CSV gives %.300s", len(paths), want)
	}
	for _, path := range append(paths, filepath.Join(dir, "log.csv.gz")) {
		if got := read(path); got != want {
			t.Errorf("%s:\n got %.400s\nwant %.400s", filepath.Base(path), got, want)
		}
	}
	if got := read(filepath.Join(dir, "null.pq")); !strings.Contains(got, "in row 42 of the column count") {
		t.Errorf("a null gives %.300s", got)
	}
	whole, _ := os.ReadFile(paths[0])
	if err := os.WriteFile(paths[0], whole[:len(whole)/2], 0o644); err != nil || !strings.Contains(read(paths[0]), "cannot be read as Parquet") {
		t.Errorf("half a file gives %.300s", read(paths[0]))
	}
}
