package algos

// Settings are common to all learners.
type Settings struct {
	Gamma           float64  `key:"gamma" range:"[0,1]" help:"discount factor of future rewards"`
	LearningRate    float64  `key:"learning_rate" range:"(0,inf)" help:"learning rate of the Adam optimizer"`
	LRSchedule      string   `key:"lr_schedule" oneof:"constant linear" help:"learning rate schedule; linear decays every learning rate to 0 over the run"`
	AdamEps         float64  `key:"adam_eps" range:"[1e-30,inf)" help:"ε of every Adam optimizer"`
	MaxGradNorm     float64  `key:"max_grad_norm" range:"[0,inf)" help:"maximum norm of the gradient; 0 disables clipping"`
	NetArch         []int    `key:"net_arch" range:"[1,16384]" resume:"fixed" help:"widths of the hidden layers of each network"`
	NetArchPi       []int    `key:"net_arch.pi" range:"[1,16384]" nil:"auto" old:"auto" resume:"fixed" help:"hidden layers of the policy, instead of net_arch; on images they follow cnn_net_arch"`
	NetArchVF       []int    `key:"net_arch.vf" range:"[1,16384]" nil:"auto" old:"auto" resume:"fixed" help:"hidden layers of an on-policy learner's value network, after any shared layers"`
	NetArchQF       []int    `key:"net_arch.qf" range:"[1,16384]" nil:"auto" old:"auto" resume:"fixed" help:"hidden layers of an off-policy learner's critics or Q-network"`
	LayerNorm       bool     `key:"layer_norm" old:"false" resume:"fixed" help:"apply layer normalization to each hidden dense layer, before its activation"`
	Activation      string   `key:"activation_fn" oneof:"tanh relu" resume:"fixed" help:"activation of the hidden layers"`
	CNN             string   `key:"cnn" oneof:"auto nature small none" resume:"fixed" old:"none" help:"convolutional network for images; auto uses nature for 36×36 and larger, and small otherwise"`
	CNNTrim         bool     `key:"cnn_trim" old:"false" resume:"fixed" help:"with cnn=auto, use nature instead of the slower small on images of 36 to 63 pixels a side, and trim its filters so that they reach the edges"`
	CNNNetArch      []int    `key:"cnn_net_arch" range:"[1,16384]" resume:"fixed" old:"[]" help:"widths of the ReLU layers after the convolutions, instead of net_arch; [] means 512 after nature and 128 after small"`
	FindImages      *bool    `key:"find_images" nil:"auto" old:"false" resume:"fixed" help:"also treat float arrays and game boards as images; auto does so if cnn is nature or small"`
	ScaleImages     bool     `key:"scale_images" old:"false" resume:"fixed" help:"normalize each image channel by running statistics, instead of dividing by 255"`
	EntityEncoder   string   `key:"entity_encoder" oneof:"deep_sets attention" old:"deep_sets" resume:"fixed" help:"network for a set of entities: encode each entity separately, or with attention between entities"`
	EntityNetArch   []int    `key:"entity_net_arch" range:"[1,16384]" old:"[]" resume:"fixed" help:"widths of the ReLU layers that encode each entity; [] means [64, 64]"`
	Init            string   `key:"init" oneof:"uniform lecun orthogonal" resume:"fixed" help:"weight initialization: PyTorch's default, Flax's default, or orthogonal with a small policy head"`
	NormalizeObs    bool     `key:"normalize_obs" resume:"fixed" help:"normalize Box observations by their running mean and standard deviation"`
	RobustObs       bool     `key:"robust_obs" old:"false" resume:"fixed" help:"make observation normalization robust to outliers, and compress large values instead of clipping them at ±10"`
	ScaleFree       bool     `key:"scale_free" old:"false" resume:"fixed" help:"do not add 1e-8 to the variance when normalizing, so that very small units work too"`
	FindActionRange bool     `key:"find_action_range" old:"false" resume:"fixed" help:"test before training whether action bounds beyond ±10 mean no limit, and if so act in a smaller range"`
	CriticOnly      []string `key:"critic_only" old:"[]" resume:"fixed" help:"keys of a Dict observation that only the critics or the value function see"`

	head *head
}

// OnPolicySettings are common to REINFORCE, VPG, TRPO and PPO.
type OnPolicySettings struct {
	Settings
	EntCoef         float64 `key:"ent_coef" range:"[0,inf)" help:"weight of the entropy bonus"`
	LogStdInit      float64 `key:"log_std_init" range:"[-20,5]" resume:"fixed" help:"initial log standard deviation of Box actions, with the action bounds scaled to ±1"`
	NormalizeReward bool    `key:"normalize_reward" resume:"fixed" help:"divide rewards by the running standard deviation of the discounted return, and clip them at ±10 unless robust_reward is set"`
	RobustReward    bool    `key:"robust_reward" old:"false" resume:"fixed" help:"preserve rare large rewards: do not clip rewards, subtract a large constant offset, and scale values and advantages over many batches"`
	ActionMask      bool    `key:"action_mask" resume:"fixed" help:"apply the env's action masks in training and evaluation"`

	ExplorationBonus bool `key:"exploration_bonus" old:"false" resume:"fixed" help:"for sparse rewards, add a count-based novelty bonus that decays to 0 over the run; reported returns never include it"`
}

// RolloutSettings are common to VPG, TRPO and PPO.
type RolloutSettings struct {
	OnPolicySettings
	NSteps             int      `key:"n_steps" range:"[1,1e8]" help:"steps collected from each env for one rollout"`
	GAELambda          float64  `key:"gae_lambda" range:"[0,1]" help:"λ of generalized advantage estimation (GAE)"`
	NormalizeAdvantage bool     `key:"normalize_advantage" help:"normalize the advantages to mean 0 and standard deviation 1"`
	LogStdMin          *float64 `key:"log_std_min" range:"[-20,5]" nil:"none" old:"none" help:"lower limit on the log standard deviation of Box actions, which keeps a long run exploring and stable"`
	ExplorationFloor   float64  `key:"exploration_floor" range:"[0,1]" old:"0.0" help:"keep the probability of each of n discrete actions above about exploration_floor/n, so that a long run can adapt to change"`
	CentralValue       *bool    `key:"central_value" nil:"auto" old:"auto" resume:"fixed" help:"in a multi-agent env, give the value function the global state or all agents' observations (MAPPO); auto does so unless they are large or out of date"`
}

// BaselineSettings are common to VPG and TRPO, which fit a baseline apart from the policy.
type BaselineSettings struct {
	Baseline          string `key:"baseline" oneof:"mlp linear" resume:"fixed" help:"value baseline: a network, or linear regression on fixed features"`
	NCriticUpdates    int    `key:"n_critic_updates" range:"[1,1e6]" help:"training epochs of the value network on each rollout"`
	BatchSize         int    `key:"batch_size" range:"[0,inf)" help:"minibatch size of the value network; 0 uses the whole rollout"`
	PositiveAdvantage bool   `key:"positive_advantage" help:"shift the advantages so that all are positive"`
}

// OffPolicySettings are common to the learners that have a replay.
type OffPolicySettings struct {
	Settings
	BufferSize     int     `key:"buffer_size" range:"[1,inf)" resume:"fixed" help:"capacity of the replay buffer, in steps"`
	BatchSize      int     `key:"batch_size" range:"[1,1e6]" help:"samples in each gradient update"`
	LearningStarts int     `key:"learning_starts" range:"[0,inf)" help:"env steps before the first update"`
	TrainFreq      int     `key:"train_freq" range:"[1,inf)" help:"env steps between rounds of updates, counted over all envs"`
	GradientSteps  int     `key:"gradient_steps" range:"[1,1e6]" help:"gradient updates in each round"`
	TrainEpisodes  int     `key:"train_episodes" range:"[0,inf)" old:"0" resume:"fixed" help:"delay the rounds of updates until this many episodes have ended; 0 does not delay them"`
	NSteps         int     `key:"n_steps" range:"[1,1000]" help:"rewards summed before bootstrapping (n-step returns)"`
	NStepsInit     int     `key:"n_steps_init" range:"[0,1000]" old:"0" help:"n of the n-step returns at the start; it falls to n_steps by step 100,000, or by 40% of schedule_steps if that is sooner; 0 keeps n constant"`
	Tau            float64 `key:"tau" range:"(0,1]" help:"fraction by which each target update moves the target network towards the online network"`

	AnchorCoef float64 `key:"anchor_coef" range:"[0,1e6]" old:"0.0" resume:"fixed" help:"weight of a penalty that keeps an actor from init_from near its initial actions; it decays to a hundredth over the run"`

	NormalizeReward   bool `key:"normalize_reward" old:"false" resume:"fixed" help:"divide rewards by the running root mean square of the nonzero rewards"`
	NormalizeByReturn bool `key:"normalize_by_return" old:"false" resume:"fixed" help:"make normalize_reward divide by the standard deviation of the discounted return and clip at ±10, as VecNormalize does"`
	RobustReward      bool `key:"robust_reward" old:"false" resume:"fixed" help:"preserve rare large rewards: do not clip or down-weight them, and make normalize_reward subtract a large constant offset"`

	HER                   *bool  `key:"her" nil:"auto" old:"false" help:"use hindsight experience replay; auto does so if the env supports it"`
	NSampledGoal          int    `key:"n_sampled_goal" range:"[1,1e6]" old:"4" help:"with her, the number of relabeled samples for each sample that keeps its goal"`
	GoalSelectionStrategy string `key:"goal_selection_strategy" oneof:"future final episode" old:"future" help:"with her, where new goals come from: this step or a later one, the episode's last step, or any of its steps"`
}

// QSettings are common to DQN and C51.
type QSettings struct {
	OffPolicySettings
	TargetUpdateInterval  int     `key:"target_update_interval" range:"[1,inf)" help:"env steps between updates of the target network"`
	ExplorationInitialEps float64 `key:"exploration_initial_eps" range:"[0,1]" help:"initial probability ε of a random action"`
	ExplorationFinalEps   float64 `key:"exploration_final_eps" range:"[0,1]" help:"final probability ε of a random action"`
	ExplorationFraction   float64 `key:"exploration_fraction" range:"(0,1]" help:"fraction of the run over which ε decays"`
	ExplorationRepeat     int     `key:"exploration_repeat" range:"[1,1e6]" help:"maximum number of steps for which a random action is repeated; it lasts at least n steps with probability 1/n"`
	DoubleQ               bool    `key:"double_q" help:"use double Q-learning: the online network chooses the next action, and the target network values it"`
	Dueling               bool    `key:"dueling" old:"false" resume:"fixed" help:"use a dueling network, with separate streams for the state value and the advantages"`
	ActionMask            bool    `key:"action_mask" resume:"fixed" help:"apply the env's action masks in training and evaluation"`

	PrioritizedReplay      bool    `key:"prioritized_replay" old:"false" resume:"fixed" help:"use prioritized replay, which samples steps with a large TD error more often"`
	PrioritizedReplayAlpha float64 `key:"prioritized_replay_alpha" range:"[0,1]" old:"0.6" help:"exponent α that turns a step's TD error into its priority"`
	PrioritizedReplayBeta  float64 `key:"prioritized_replay_beta" range:"[0,1]" old:"0.4" help:"initial exponent β of prioritized replay's importance weights; it rises to 1 over the run"`
}

// SDESettings ask for generalised state-dependent exploration (Raffin et al., 2021).
type SDESettings struct {
	UseSDE        bool `key:"use_sde" old:"false" resume:"fixed" help:"use state-dependent exploration (gSDE), whose action noise changes smoothly"`
	SDESampleFreq int  `key:"sde_sample_freq" range:"[-1,inf)" old:"-1" help:"with use_sde, steps of each env between new noise matrices; -1 samples one for each rollout or round of updates"`
	UseExpln      bool `key:"use_expln" old:"false" resume:"fixed" help:"with use_sde, let the noise's standard deviation grow only logarithmically above 1"`
}

// DefaultSettings returns what the reference presets have in common: γ 0.99,
// a constant learning rate, Adam's ε 1e-8, and PyTorch's initial weights.
func DefaultSettings(learningRate float64, activation string, netArch ...int) Settings {
	return Settings{
		Gamma: 0.99, LearningRate: learningRate, LRSchedule: "constant", AdamEps: 1e-8,
		NetArch: netArch, Activation: activation, CNN: "auto", CNNTrim: true, CNNNetArch: []int{}, Init: "uniform", CriticOnly: []string{},
		EntityEncoder: "deep_sets", EntityNetArch: []int{},
	}
}
