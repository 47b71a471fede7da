package table

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"os"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/gymbridge/gymbridge/internal/format/half"
)

func damaged(cause any) error { return fmt.Errorf("cannot be read as Parquet: %v", cause) }

// recoverDamage is to be deferred. The library panics on some damaged files.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(cause)
	}
}

func (t *Table) readParquet(ctx context.Context, path string, pick Picker) (err error) {
	defer recoverDamage(&err)
	file, err := os.Open(path)
	if err != nil {
		return damaged(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return damaged(err)
	} else if info.IsDir() {
		return errors.New("is a folder; join its parts into one Parquet file")
	}
	content, err := parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return damaged(err)
	}
	var names []string
	for _, path := range content.Schema().Columns() {
		name, _, _ := strings.Cut(strings.Join(path, ".")+".", ".list.") // A list's element has the list's name.
		names = append(names, strings.TrimSuffix(name, "."))
	}
	if t.columns, err = pick(names); err != nil {
		return err
	}
	rows := int(min(content.NumRows(), math.MaxInt))
	for _, group := range content.RowGroups() {
		if err := t.checkRoom(ctx, rows); err != nil {
			return err
		}
		chunks := group.ColumnChunks()
		err := t.eachColumn(func(i int, c *Column) (err error) {
			defer recoverDamage(&err)
			c.reserve(rows - c.rows)
			if err := c.addChunk(chunks[i]); err != nil {
				return damaged(fmt.Sprintf("the column %s: %v", c.Name, err))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, c := range t.columns {
		if c != nil && c.rows != rows {
			return damaged(fmt.Sprintf("the column %s has %d of its %d rows", c.Name, c.rows, rows))
		}
	}
	if err := t.checkRoom(ctx, rows); err != nil { // The widths of lists are now known.
		return err
	}
	t.Unit, t.Lines = "row", make([]int32, rows)
	for row := range t.Lines {
		t.Lines[row] = int32(row + 1)
	}
	return nil
}

// addChunk takes the cells of one group of rows. The values of a list follow each other, and only the first has the repetition level 0.
func (c *Column) addChunk(chunk parquet.ColumnChunk) error {
	reader := parquet.NewColumnChunkValueReader(chunk)
	defer reader.Close()
	number, isNumeric := numbersOf(chunk.Type())
	values, list := make([]parquet.Value, 1024), []float64(nil)
	endList := func() {
		if len(list) > 0 {
			c.addNumbers(list...)
		}
		list = list[:0]
	}
	for {
		n, err := reader.ReadValues(values)
		for i := range values[:n] {
			v := &values[i]
			if v.RepetitionLevel() == 0 {
				endList()
			} else if c.KeepText || !isNumeric {
				return errors.New("a list must hold numbers")
			}
			switch {
			case isNumeric && !c.KeepText:
				list = append(list, number(v))
			case v.IsNull():
				c.addText("")
			case v.Kind() == parquet.Double: // The library prints these with the digits of a float32.
				c.addText(strconv.FormatFloat(v.Double(), 'f', -1, 64))
			default:
				c.addCell(strings.TrimSpace(v.String()))
			}
		}
		if errors.Is(err, io.EOF) {
			endList()
			return nil
		} else if err != nil {
			return err
		}
	}
}

// numbersOf returns what converts the values of a type, if they are numbers. It gives NaN for a null.
func numbersOf(kind parquet.Type) (convert func(*parquet.Value) float64, isNumeric bool) {
	unit, unsigned, isHalf, decimal := 1.0, false, false, false
	if logical := kind.LogicalType(); logical != nil {
		switch t := logical.Value.(type) {
		case *format.DecimalType:
			unit, decimal = math.Pow10(int(t.Scale)), true
		case *format.IntType:
			unsigned = !t.IsSigned
		case *format.Float16Type:
			isHalf = true
		}
	}
	physical := kind.Kind()
	return func(v *parquet.Value) float64 {
		switch kind := physical; {
		case v.IsNull():
			return math.NaN()
		case kind == parquet.Double:
			return v.Double()
		case kind == parquet.Float:
			return float64(v.Float())
		case kind == parquet.Int96: // This is Spark's timestamp: nanoseconds, and a day.
			t := v.Int96()
			return float64(t[2])*86400 + float64(uint64(t[1])<<32|uint64(t[0]))/1e9
		case isHalf:
			return half.Float(binary.LittleEndian.Uint16(v.ByteArray()))
		case kind == parquet.Int32 && unsigned:
			return float64(v.Uint32())
		case kind == parquet.Int32:
			return float64(v.Int32()) / unit
		case unsigned || kind == parquet.Boolean:
			return float64(v.Uint64())
		case kind == parquet.Int64:
			return float64(v.Int64()) / unit
		}
		return twosComplement(v.ByteArray()) / unit
	}, isHalf || decimal || physical != parquet.ByteArray && physical != parquet.FixedLenByteArray
}

func twosComplement(bigEndian []byte) float64 {
	n := new(big.Int).SetBytes(bigEndian)
	if len(bigEndian) > 0 && bigEndian[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bigEndian))))
	}
	x, _ := n.Float64()
	return x
}
