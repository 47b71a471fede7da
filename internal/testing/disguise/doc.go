// Package disguise tests that every learner's tuned preset finds a known best policy,
// whatever the units, offsets, outliers and rare events of the task.
//
// The learners use smaller networks than the preset's. SAC, TQC, CrossQ, TD7 and XQC also use smaller batches.
package disguise
