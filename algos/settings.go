package algos

// Settings are common to all learners.
type Settings struct {
	Gamma           float64  `key:"gamma" range:"[0,1]" help:"discount factor"`
	LearningRate    float64  `key:"learning_rate" range:"(0,inf)" help:"Adam's step size"`
	LRSchedule      string   `key:"lr_schedule" oneof:"constant linear" help:"linear decays every learning rate to 0 over the run"`
	AdamEps         float64  `key:"adam_eps" range:"[1e-30,inf)" help:"Adam's ε, in every optimiser"`
	MaxGradNorm     float64  `key:"max_grad_norm" range:"[0,inf)" help:"limit on the norm of the gradient that Adam takes; 0 for none"`
	NetArch         []int    `key:"net_arch" range:"[1,16384]" resume:"fixed" help:"widths of the hidden layers of each network"`
	NetArchPi       []int    `key:"net_arch.pi" range:"[1,16384]" nil:"auto" old:"auto" resume:"fixed" help:"those of the policy, in place of net_arch; on images they follow cnn_net_arch"`
	NetArchVF       []int    `key:"net_arch.vf" range:"[1,16384]" nil:"auto" old:"auto" resume:"fixed" help:"those of an on-policy learner's value network; they follow any shared layers"`
	NetArchQF       []int    `key:"net_arch.qf" range:"[1,16384]" nil:"auto" old:"auto" resume:"fixed" help:"those of an off-policy learner's critics or Q-network"`
	LayerNorm       bool     `key:"layer_norm" old:"false" resume:"fixed" help:"normalise each hidden dense layer before its activation"`
	Activation      string   `key:"activation_fn" oneof:"tanh relu" resume:"fixed" help:"activation of the hidden layers"`
	CNN             string   `key:"cnn" oneof:"auto nature small none" resume:"fixed" old:"none" help:"convolutions over an image; auto takes nature from 64×64 up, and small below"`
	CNNNetArch      []int    `key:"cnn_net_arch" range:"[1,16384]" resume:"fixed" old:"[]" help:"ReLU layers after convolutions, in place of net_arch; [] for 512 after nature, 128 after small"`
	FindImages      *bool    `key:"find_images" nil:"auto" old:"false" resume:"fixed" help:"take float arrays and boards for images too; auto does if cnn is nature or small"`
	ScaleImages     bool     `key:"scale_images" old:"false" resume:"fixed" help:"standardise each channel of an image by running statistics, in place of dividing by 255"`
	EntityEncoder   string   `key:"entity_encoder" oneof:"deep_sets attention" old:"deep_sets" resume:"fixed" help:"how a set of entities is read: each entity alone, or with attention between them"`
	EntityNetArch   []int    `key:"entity_net_arch" range:"[1,16384]" old:"[]" resume:"fixed" help:"ReLU layers that the entities of a set share; [] for 64,64"`
	Init            string   `key:"init" oneof:"uniform lecun orthogonal" resume:"fixed" help:"initial weights: PyTorch's, Flax's, or orthogonal with a small policy head"`
	NormalizeObs    bool     `key:"normalize_obs" resume:"fixed" help:"standardise Box observations by running statistics"`
	RobustObs       bool     `key:"robust_obs" old:"false" resume:"fixed" help:"keep outliers and rare values from flattening the other values, and compress far values instead of clipping them at ±10"`
	ScaleFree       bool     `key:"scale_free" old:"false" resume:"fixed" help:"normalise with no floor of 1e-8 under the variance, so that tiny units do as well as any"`
	FindActionRange bool     `key:"find_action_range" old:"false" resume:"fixed" help:"before training, try whether action bounds beyond ±10 stand for no limit, and if so act in a smaller range"`
	CriticOnly      []string `key:"critic_only" old:"[]" resume:"fixed" help:"keys of a Dict observation that only the critics or the value function see"`

	head *head
}

// OnPolicySettings are common to REINFORCE, VPG, TRPO and PPO.
type OnPolicySettings struct {
	Settings
	EntCoef         float64 `key:"ent_coef" range:"[0,inf)" help:"weight of the entropy bonus"`
	LogStdInit      float64 `key:"log_std_init" range:"[-20,5]" resume:"fixed" help:"initial log σ of a Box action, whose bounds count as ±1"`
	NormalizeReward bool    `key:"normalize_reward" resume:"fixed" help:"learn in units of the running deviation of the discounted return; rewards are clipped at ±10 of those unless robust_reward is set"`
	RobustReward    bool    `key:"robust_reward" old:"false" resume:"fixed" help:"follow the expected return: clip no reward, remove a large offset, and scale values and advantages over many batches"`
	ActionMask      bool    `key:"action_mask" resume:"fixed" help:"honour the env's action_mask, in training and evaluation"`
}

// RolloutSettings are common to VPG, TRPO and PPO.
type RolloutSettings struct {
	OnPolicySettings
	NSteps             int      `key:"n_steps" range:"[1,1e8]" help:"steps of each env in an iteration"`
	GAELambda          float64  `key:"gae_lambda" range:"[0,1]" help:"λ of generalised advantage estimation"`
	NormalizeAdvantage bool     `key:"normalize_advantage" help:"centre the advantages and scale them to deviation 1"`
	LogStdMin          *float64 `key:"log_std_min" range:"[-20,5]" nil:"none" old:"none" help:"least log σ of a Box action, so that a long run goes on exploring and its updates stay stable"`
	ExplorationFloor   float64  `key:"exploration_floor" range:"[0,1]" old:"0.0" help:"hold each of n discrete choices at a chance of about this over n or more, so that a long run can follow a change"`
	CentralValue       *bool    `key:"central_value" nil:"auto" old:"auto" resume:"fixed" help:"in a game, also show the value function the state, or else all the agents' observations (MAPPO); auto does unless those are large or stale"`
}

// BaselineSettings are common to VPG and TRPO, which fit a baseline apart from the policy.
type BaselineSettings struct {
	Baseline          string `key:"baseline" oneof:"mlp linear" resume:"fixed" help:"a value network, or least squares on fixed features"`
	NCriticUpdates    int    `key:"n_critic_updates" range:"[1,1e6]" help:"passes of the value network over each rollout"`
	BatchSize         int    `key:"batch_size" range:"[0,inf)" help:"rows in a step of the value network; 0 for the whole rollout"`
	PositiveAdvantage bool   `key:"positive_advantage" help:"shift the advantages so that all are positive"`
}

// OffPolicySettings are common to the learners that have a replay.
type OffPolicySettings struct {
	Settings
	BufferSize     int     `key:"buffer_size" range:"[1,inf)" resume:"fixed" help:"steps that the replay keeps"`
	BatchSize      int     `key:"batch_size" range:"[1,1e6]" help:"rows in an update"`
	LearningStarts int     `key:"learning_starts" range:"[0,inf)" help:"steps before the first update"`
	TrainFreq      int     `key:"train_freq" range:"[1,inf)" help:"steps between rounds of updates"`
	GradientSteps  int     `key:"gradient_steps" range:"[1,1e6]" help:"updates in a round"`
	TrainEpisodes  int     `key:"train_episodes" range:"[0,inf)" old:"0" resume:"fixed" help:"hold those rounds back until this many episodes have ended; 0 does not"`
	NSteps         int     `key:"n_steps" range:"[1,1000]" help:"rewards summed before bootstrapping (n-step returns)"`
	Tau            float64 `key:"tau" range:"(0,1]" help:"how far a target update moves towards the online network"`

	AnchorCoef float64 `key:"anchor_coef" range:"[0,1e6]" old:"0.0" resume:"fixed" help:"how strongly an actor from init_from is held to its first actions; it falls to a hundredth over the run"`

	NormalizeReward   bool `key:"normalize_reward" old:"false" resume:"fixed" help:"divide rewards by the running root mean square of those that are not 0"`
	NormalizeByReturn bool `key:"normalize_by_return" old:"false" resume:"fixed" help:"have normalize_reward divide by the running deviation of the discounted return, clipped at ±10"`
	RobustReward      bool `key:"robust_reward" old:"false" resume:"fixed" help:"follow the expected return: clip no reward, give rare ones their full weight, and have normalize_reward remove a large offset"`

	HER                   *bool  `key:"her" nil:"auto" old:"false" help:"hindsight: also learn from goals that an episode achieved; auto does on a goal env"`
	NSampledGoal          int    `key:"n_sampled_goal" range:"[1,1e6]" old:"4" help:"rows with such a goal for each row that keeps its own"`
	GoalSelectionStrategy string `key:"goal_selection_strategy" oneof:"future final episode" old:"future" help:"where in the episode that goal was achieved: future (from this step on), final, or episode (anywhere)"`
}

// QSettings are common to DQN and C51.
type QSettings struct {
	OffPolicySettings
	TargetUpdateInterval  int     `key:"target_update_interval" range:"[1,inf)" help:"steps between target updates"`
	ExplorationInitialEps float64 `key:"exploration_initial_eps" range:"[0,1]" help:"chance of a random action at the start"`
	ExplorationFinalEps   float64 `key:"exploration_final_eps" range:"[0,1]" help:"chance of a random action at the end"`
	ExplorationFraction   float64 `key:"exploration_fraction" range:"(0,1]" help:"share of the run over which that chance falls"`
	ExplorationRepeat     int     `key:"exploration_repeat" range:"[1,1e6]" help:"most steps for which a random action is held; it lasts n or more with chance 1/n"`
	DoubleQ               bool    `key:"double_q" help:"let the online network pick the next action, and the target value it"`
	Dueling               bool    `key:"dueling" old:"false" resume:"fixed" help:"end the network in a stream for the state's value and one for the actions' advantages"`
	ActionMask            bool    `key:"action_mask" resume:"fixed" help:"honour the env's action_mask, in training and evaluation"`

	PrioritizedReplay      bool    `key:"prioritized_replay" old:"false" resume:"fixed" help:"draw steps with a large error more often, and weigh them less"`
	PrioritizedReplayAlpha float64 `key:"prioritized_replay_alpha" range:"[0,1]" old:"0.6" help:"α: a step's chance goes with its error to this power"`
	PrioritizedReplayBeta  float64 `key:"prioritized_replay_beta" range:"[0,1]" old:"0.4" help:"β at the start: how far the weights undo that; it rises to 1 over the run"`
}

// SDESettings ask for generalised state-dependent exploration (Raffin et al., 2021).
type SDESettings struct {
	UseSDE        bool `key:"use_sde" old:"false" resume:"fixed" help:"explore by noise that is the last hidden layer times a Gaussian matrix, and so changes smoothly"`
	SDESampleFreq int  `key:"sde_sample_freq" range:"[-1,inf)" old:"-1" help:"steps of each env between draws of that matrix; -1 for one an iteration"`
	UseExpln      bool `key:"use_expln" old:"false" resume:"fixed" help:"let that matrix's σ grow slowly past 1, as 1 + log(1 + x) in place of exp(x)"`
}

// DefaultSettings returns what the reference presets have in common: γ 0.99,
// a constant learning rate, Adam's ε 1e-8, and PyTorch's initial weights.
func DefaultSettings(learningRate float64, activation string, netArch ...int) Settings {
	return Settings{
		Gamma: 0.99, LearningRate: learningRate, LRSchedule: "constant", AdamEps: 1e-8,
		NetArch: netArch, Activation: activation, CNN: "auto", CNNNetArch: []int{}, Init: "uniform", CriticOnly: []string{},
		EntityEncoder: "deep_sets", EntityNetArch: []int{},
	}
}
