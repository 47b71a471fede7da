package envs

// Atari is the recipe that turns an Atari screen into observations.
type Atari struct {
	// NoopMax is the most idle frames that start a game.
	NoopMax int `json:"noop_max" msgpack:"noop_max"`
	// FrameSkip is how many frames an action lasts.
	FrameSkip int `json:"frame_skip" msgpack:"frame_skip"`
	// ScreenSize is the side of the grey square that a screen shrinks to.
	ScreenSize int `json:"screen_size" msgpack:"screen_size"`
	// FrameStack is how many of the latest screens make an observation.
	FrameStack int `json:"frame_stack" msgpack:"frame_stack"`
	// FireReset presses FIRE at the start of each life, in games that have it.
	FireReset bool `json:"fire_reset" msgpack:"fire_reset"`

	// The rest shapes only what a learner learns from. The env gives raw
	// rewards and whole games, and the lives left in Info["lives"].

	// ClipReward keeps only the sign of each reward.
	ClipReward bool `json:"clip_reward" msgpack:"clip_reward"`
	// TerminalOnLifeLoss lets no value flow back across a lost life.
	TerminalOnLifeLoss bool `json:"terminal_on_life_loss" msgpack:"terminal_on_life_loss"`
}
