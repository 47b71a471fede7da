// Package disguise tests that every learner's tuned preset finds a known best policy,
// whatever the units, offsets, outliers and rare events of the task.
package disguise
