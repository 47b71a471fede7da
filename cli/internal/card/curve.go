package card

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/internal/store"
)

// drawCurve draws a run's curve anew, since an unfinished run has none, and an earlier release put the env's path in its title.
func drawCurve(run, title string) ([]byte, error) {
	metrics, draw := filepath.Join(run, store.MetricsFile), chart.Curve
	steps, values, err := readColumn(metrics, "charts/episodic_return")
	if err == nil && len(steps) == 0 { // no episode has ended
		draw = chart.RewardCurve
		steps, values, err = readColumn(metrics, "charts/reward_per_step")
	}
	if err == nil && len(steps) == 0 {
		err = errors.New("no training episode has ended")
	}
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "gymbridge-curve-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	path := filepath.Join(scratch, store.CurveFile)
	if err := draw(path, printable(title), steps, values); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func readColumn(path, name string) (steps, values []float64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = -1
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, row := range rows {
		column := slices.Index(rows[0], name)
		if column < 0 || len(row) != len(rows[0]) { // a kill may tear the last row
			continue
		}
		step, err1 := strconv.ParseFloat(row[0], 64)
		value, err2 := strconv.ParseFloat(row[column], 64)
		if err1 == nil && err2 == nil {
			steps, values = append(steps, step), append(values, value)
		}
	}
	return steps, values, nil
}
