// Package seq has the operations on slices that package slices lacks.
package seq

import (
	"cmp"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Map returns f of each item.
func Map[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// ParallelMap is [Map] on all the cores, for an f that is slow and changes nothing shared.
func ParallelMap[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, item := range items {
		group.Go(func() error { mapped[i] = f(item); return nil })
	}
	_ = group.Wait()
	return mapped
}

// Filter returns a new slice of the items that keep accepts.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Distinct returns the items sorted, each once.
func Distinct[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// GroupBy gathers the items that share a key, in the order of the keys.
func GroupBy[T any, K cmp.Ordered](items []T, key func(T) K) [][]T {
	byKey := map[K][]T{}
	for _, item := range items {
		k := key(item)
		byKey[k] = append(byKey[k], item)
	}
	return Map(slices.Sorted(maps.Keys(byKey)), func(k K) []T { return byKey[k] })
}
