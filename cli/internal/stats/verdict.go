package stats

// The verdicts on one group of scores against another.
const (
	Better      = "better"
	Worse       = "worse"
	WithinNoise = "within the noise"
	TooFewSeeds = "too few seeds to say"
)

const (
	// Resamples is how many the reports' intervals and tests draw.
	Resamples = 20000
	// Significance is the p-value below which a single comparison counts.
	Significance = 0.05
)
