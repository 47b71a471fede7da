package video

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// gradient has odd sides, an origin away from zero, and the given blue throughout.
func gradient(blue uint8) image.Image {
	picture := image.NewNRGBA(image.Rect(10, 20, 111, 95))
	for y := 20; y < 95; y++ {
		for x := 10; x < 111; x++ {
			picture.Set(x, y, color.NRGBA{uint8(2 * x), uint8(2 * y), blue, 255})
		}
	}
	return picture
}

// meanError compares two pictures over the size of want, in levels of 255.
func meanError(got, want image.Image) float64 {
	total, box := 0.0, want.Bounds()
	for y := range box.Dy() {
		for x := range box.Dx() {
			r1, g1, b1, _ := got.At(x, y).RGBA()
			r2, g2, b2, _ := want.At(box.Min.X+x, box.Min.Y+y).RGBA()
			total += math.Abs(float64(r1)-float64(r2)) + math.Abs(float64(g1)-float64(g2)) + math.Abs(float64(b1)-float64(b2))
		}
	}
	return total / float64(3*257*box.Dx()*box.Dy())
}

// record adds frames whose blue is their number, and closes w.
func record(t *testing.T, w *Writer, frames int) {
	t.Helper()
	for i := range frames {
		if err := w.Add(gradient(uint8(i))); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestGIFKeepsColoursAndDuration(t *testing.T) {
	for name, c := range map[string]struct{ fps, maxBytes, frames, stride int }{
		"every frame":   {30, maxGIFBytes, 30, 1},
		"too fast":      {120, maxGIFBytes, 120, 3},
		"too much data": {50, 10 * (101*75 + paletteCost), 50, 8},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "a.GIF")
			w := must(Create(t.Context(), path, float64(c.fps)))
			w.encoder.(*gifEncoder).maxBytes = c.maxBytes
			record(t, w, c.frames)
			got, duration := must(gif.DecodeAll(bytes.NewReader(must(os.ReadFile(path))))), 0
			for i, frame := range got.Image {
				duration += got.Delay[i]
				_, _, blue, _ := frame.At(0, 0).RGBA()
				if off := meanError(frame, gradient(uint8(i*c.stride))); off > 2.5 || int(blue>>8) != i*c.stride {
					t.Fatalf("frame %d is off by %.1f levels, and shows frame %d", i, off, blue>>8)
				}
			}
			if want := (c.frames + c.stride - 1) / c.stride; len(got.Image) != want || duration != 100 {
				t.Errorf("%d frames last %d hundredths; want %d and 100", len(got.Image), duration, want)
			}
		})
	}
}

func TestCreateRefuses(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PATH", "")
	for path, want := range map[string]string{"a.avi": ".gif or .mp4", "a.mp4": "needs ffmpeg", "absent/a.gif": "no folder absent"} {
		if _, err := Create(t.Context(), path, 30); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if _, err := Create(t.Context(), "a.gif", 0); err == nil {
		t.Error("accepted 0 frames a second")
	}
}

func TestGIFFailureLeavesTheOldFile(t *testing.T) { testFailures(t, "old.gif") }

func testFailures(t *testing.T, name string) {
	for failure, provoke := range map[string]func(w *Writer, cancel func()){
		"no frames":   func(*Writer, func()) {},
		"empty frame": func(w *Writer, _ func()) { _ = w.Add(nil) },
		"cancelled":   func(w *Writer, cancel func()) { _ = w.Add(gradient(0)); cancel() },
		"size change": func(w *Writer, _ func()) { _, _ = w.Add(gradient(0)), w.Add(image.Rect(0, 0, 2, 2)) },
	} {
		t.Run(failure, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("TMPDIR", dir)
			path := filepath.Join(dir, name)
			if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			w := must(Create(ctx, path, 30))
			provoke(w, cancel)
			if first, again := w.Close(), w.Close(); first == nil || again == nil {
				t.Error("Close succeeded")
			}
			if left := must(os.ReadDir(dir)); len(left) != 1 || string(must(os.ReadFile(path))) != "old" {
				t.Errorf("the old file changed, or has company: %v", left)
			}
		})
	}
}

func TestGIFStoresOnlyWhatChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.gif")
	w := must(Create(t.Context(), path, 10))
	var frames []image.Image
	for _, x := range []int{2, 5, 5, 0} {
		frame := image.NewRGBA(image.Rect(0, 0, 9, 4))
		draw.Draw(frame, frame.Rect, image.NewUniform(color.RGBA{0, 90, 0, 255}), image.Point{}, draw.Src)
		draw.Draw(frame, image.Rect(x, 1, x+2, 3), image.White, image.Point{}, draw.Src)
		if frames = append(frames, frame); w.Add(frame) != nil {
			t.Fatal(w.Close())
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	parts, screen := must(gif.DecodeAll(bytes.NewReader(must(os.ReadFile(path))))).Image, image.NewRGBA(frames[0].Bounds())
	for i, want := range []image.Rectangle{screen.Rect, image.Rect(2, 1, 7, 3), image.Rect(0, 0, 1, 1), image.Rect(0, 1, 7, 3)} {
		draw.Draw(screen, parts[i].Rect, parts[i], parts[i].Rect.Min, draw.Src)
		if parts[i].Rect != want || meanError(screen, frames[i]) != 0 {
			t.Errorf("frame %d covers %v, not %v, and its error is %v", i, parts[i].Rect, want, meanError(screen, frames[i]))
		}
	}
}
