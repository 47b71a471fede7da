package algos

// Hooks let a learner answer for its own settings, of the type C, when package experiment runs it.
type Hooks[C any] struct {
	// Search is what tune tries by default, as KEY=VALUES pairs in the form that --search takes.
	Search []string
	// OwnActor means that the actor is not the built-in network, so that no cloned policy fits it.
	OwnActor bool
}
