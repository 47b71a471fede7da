#!/bin/sh
# Usage: results.sh DIR [PART...]
# Trains the runs behind the figures in docs/, and writes DIR/results.csv. The
# parts are the cases below. $ENVS_PYTHON has other people's envs, and
# $FULL_PYTHON has Stable-Baselines3.
# Run it again to finish what was stopped.
set -eu
out=$1
shift
gymbridge=${GYMBRIDGE_BIN:-gymbridge}
envs_python=${ENVS_PYTHON:-python3}
full_python=${FULL_PYTHON:-python3}
scripts=$(dirname "$0")

sweep() {
	folder=$1
	shift
	"$gymbridge" sweep --out "$out/$folder" --eval-every 0 "$@"
}

for part in ${*:-classic reinforce memory goals sde bonus packages logs cloning estimate particles self-play headline five-minutes trpo mujoco-on-policy mujoco-off-policy atari}; do
	case $part in
	classic)
		set -- --eval-episodes 100 --seeds 1-10
		sweep classic --algos reinforce --env-ids CartPole-v1 "$@"
		sweep classic --algos td3 --env-ids Pendulum-v1 "$@"
		set -- --eval-episodes 100 --seeds 1-5
		sweep classic --algos vpg --env-ids CartPole-v1 "$@"
		sweep classic --algos trpo,ppo,dqn,c51 --env-ids CartPole-v1,Acrobot-v1,MountainCar-v0 "$@"
		sweep classic --algos trpo,ppo,sac --env-ids Pendulum-v1 "$@"
		sweep reference --algos vpg --env-ids CartPole-v0 --preset reference "$@"
		sweep reference --algos c51 --env-ids CartPole-v1,Acrobot-v1,MountainCar-v0 --preset reference "$@"
		sweep classic --algos tqc,crossq,td7 --env-ids Pendulum-v1 --eval-episodes 100 --seeds 1-3
		sweep unseen --algos ppo --env-ids LunarLander-v3,Taxi-v4 "$@"
		;;
	reinforce)
		sweep reinforce --algos reinforce --env-ids CartPole-v1 --preset reference --seeds 1-10 --eval-episodes 100 \
			--grid loss_reduction=sum,mean --grid init=uniform,lecun
		;;
	memory)
		for recurrent in lstm none; do
			set -- --algos ppo --seeds 1-3 --eval-episodes 100 --set recurrent=$recurrent
			sweep memory-$recurrent --env-ids CartPole-v1,Pendulum-v1 --wrapper gymbridge.wrappers:HideVelocities "$@"
			sweep memory-$recurrent --env-ids popgym-RepeatPreviousEasy-v0 --steps 500_000 --python "$envs_python" "$@"
		done
		;;
	goals)
		for her in auto false; do
			set -- --seeds 1-3 --eval-episodes 100 --set her=$her
			sweep her-$her --algos dqn --env-ids BitFlipping-v0 "$@"
			sweep her-$her --algos sac --env-ids FetchReach-v4,parking-v0 --python "$envs_python" "$@"
		done
		;;
	sde)
		set -- --algos sac --env-ids MountainCarContinuous-v0 --seeds 1-3 --eval-episodes 100
		sweep sde "$@" --set use_sde=true
		sweep no-sde "$@" --steps 50_000 --set learning_starts=0 --set net_arch=64,64 --set ent_coef=0.1 --set gamma=0.9999 \
			--set tau=0.01 --set batch_size=512 --set buffer_size=50_000 --set train_freq=32 --set gradient_steps=32
		;;
	bonus)
		set -- --algos ppo --env-ids MiniGrid-DoorKey-8x8-v0 --wrapper minigrid.wrappers:ImgObsWrapper --python "$envs_python" \
			--steps 2_000_000 --eval-every 100_000 --eval-episodes 100 --set stop_at_return=0.95 --set final_policy=best --threads 1 --workers 1
		"$gymbridge" sweep --out "$out/bonus" "$@" --seeds 1-3 --set exploration_bonus=true
		"$gymbridge" sweep --out "$out/no-bonus" "$@" --seeds 1
		;;
	packages)
		set -- --python "$envs_python"
		sweep packages --algos ppo --env-ids MiniGrid-DoorKey-5x5-v0 --wrapper minigrid.wrappers:ImgObsWrapper --steps 100_000 --seeds 1-3 "$@"
		sweep packages --algos ppo --env-ids highway-fast-v0 --steps 20_000 --seeds 1 "$@"
		sweep packages --algos dqn --env-ids highway-fast-v0 --steps 10_000 --seeds 1 "$@"
		sweep packages --algos sac --env-ids dm_control/cartpole-swingup-v0 --steps 30_000 --seeds 1 "$@"
		;;
	logs)
		PYTHONPATH=$scripts/../py "${GYMBRIDGE_PYTHON:-python3}" "$scripts/mixed_logs.py" "$out/logs"
		for env in Hopper-v5 Walker2d-v5 LunarLander-v3; do
			sweep offline --algos iql,bc --env-ids $env --data "$out/logs/$env.npz" --seeds 1-3 --eval-episodes 20
		done
		;;
	cloning)
		sweep cloning --algos ppo --env-ids Hopper-v5 --seeds 100
		data=$out/cloning/expert.npz
		[ -f "$data" ] || "$gymbridge" eval "$out/cloning/ppo-Hopper-v5-seed100" --episodes 20 --record "$data"
		for seed in 1 2 3; do
			clone=$out/cloning/bc-Hopper-v5-seed$seed
			[ -d "$clone" ] || "$gymbridge" imitate Hopper-v5 --data "$data" --seed $seed --eval-every 0 --eval-episodes 20 --out "$clone"
			"$gymbridge" resume "$clone"
			"$gymbridge" sweep --out "$out/cloning" --algos ppo --env-ids Hopper-v5 --init-from "$clone" --seeds $seed --steps 200_000 --eval-every 10_000 --eval-episodes 5
		done
		clone=$out/cloning/bc-for-sac-Hopper-v5-seed1
		[ -d "$clone" ] || "$gymbridge" imitate Hopper-v5 --data "$data" --for sac --seed 1 --eval-every 0 --eval-episodes 20 --out "$clone"
		"$gymbridge" resume "$clone"
		"$gymbridge" sweep --out "$out/cloning" --algos sac --env-ids Hopper-v5 --init-from "$clone" --seeds 1 --steps 50_000 --eval-every 2500 --eval-episodes 5
		;;
	particles)
		for game in simple_spread_v4 simple_reference_v3 simple_speaker_listener_v4; do
			sweep particles --algos ppo --env-ids mpe2.$game:parallel_env --seeds 1-3 --eval-episodes 300
		done
		;;
	self-play)
		sweep self-play --algos ppo --env-ids pettingzoo.classic.connect_four_v3:env,pettingzoo.classic.tictactoe_v3:env --seeds 1-3
		for run in "$out"/self-play/ppo-*connect_four*; do
			for opponent in random two-ply four-ply; do
				"$gymbridge" eval "$run" --opponent $opponent --episodes 1000
			done
		done
		for run in "$out"/self-play/ppo-*tictactoe*; do
			"$gymbridge" eval "$run" --opponent perfect --episodes 1000
			go run "$(cd "$scripts/.." && pwd)/examples/selfplay" "$run/policy.safetensors"
		done
		;;
	headline)
		# Two runs at a time, on the CPUs 0 and 1, which needs GNU xargs and taskset.
		# A stopped run starts again, since a pause would change it.
		for task in Ant-v4:30m HalfCheetah-v4:10m Walker2d-v4:10m Humanoid-v4:10m Hopper-v4:3m; do
			for seed in 1 2 3; do
				run=$out/headline/${task%:*}-seed$seed
				[ -f "$run/result.json" ] || { rm -rf "$run" && printf '%s\0' "${task%:*}" --time "${task#*:}" --seed $seed --out "$run"; }
			done
		done | xargs -0 -r -n 7 -P 2 --process-slot-var=CORE sh -c 'exec taskset -c "$CORE" "$0" train "$@"' "$gymbridge"
		;;
	five-minutes)
		for env in Ant-v5 BipedalWalker-v3 LunarLanderContinuous-v3 Pusher-v5 InvertedDoublePendulum-v5; do
			for learner in ppo td7 sb3-ppo sb3-sac; do
				echo $learner $env 1
			done
		done | PYTHONPATH=$scripts/../py xargs -L 1 -P 2 "$full_python" "$scripts/five_minutes.py" "$out/five-minutes"
		;;
	trpo)
		sweep trpo --algos trpo --env-ids HalfCheetah-v4,Hopper-v4,Walker2d-v4,Swimmer-v4,Reacher-v4 --seeds 1-10 --eval-episodes 20
		;;
	mujoco-on-policy)
		sweep mujoco --algos ppo --env-ids HalfCheetah-v4,Hopper-v4,Walker2d-v4 --seeds 1-3 --eval-episodes 20
		;;
	mujoco-off-policy)
		set -- --seeds 1-3 --eval-episodes 20 --steps 200_000
		sweep mujoco --algos td3 --env-ids HalfCheetah-v4 "$@"
		sweep mujoco --algos sac --env-ids HalfCheetah-v4,Hopper-v4,Walker2d-v4 "$@"
		longer=$out/mujoco-1m/sac-HalfCheetah-v4-seed1
		[ -d "$longer" ] || { mkdir -p "$out/mujoco-1m" && cp -R "$out/mujoco/sac-HalfCheetah-v4-seed1" "$longer"; }
		"$gymbridge" resume "$longer" --steps 1_000_000
		sweep mujoco-1m --algos sac --env-ids Hopper-v4,Walker2d-v4 --seeds 1-3 --eval-episodes 20
		sweep mujoco --algos td7 --env-ids HalfCheetah-v4,Humanoid-v4 --seeds 1-3 --eval-episodes 20
		set -- --env-ids Hopper-v4 --seeds 1 --eval-episodes 20 --steps 100_000
		sweep mujoco --algos tqc,td7 "$@"
		sweep mujoco-changed --algos crossq "$@" --threads 1 --set critic_width=2 --set batch_size=128
		;;
	estimate)
		"${PYTHON:-${GYMBRIDGE_PYTHON:-python3}}" "$scripts/estimate_cases.py" "$out/logs"
		;;
	atari)
		sweep atari --algos c51 --env-ids PongNoFrameskip-v4 --seeds 0 --eval-episodes 30
		sweep atari --algos c51 --env-ids ALE/Breakout-v5,ALE/BeamRider-v5 --seeds 1 --eval-episodes 30
		set -- --seeds 1 --eval-episodes 30 --threads 1 --workers 1 --set scale_images=true
		sweep atari-changed --algos c51 --env-ids ALE/Breakout-v5 "$@" \
			--set buffer_size=1_000_000 --set prioritized_replay=true --set lr_schedule=linear
		sweep atari-changed --algos ppo --env-ids ALE/Pong-v5 --steps 5_000_000 "$@" --env-arg screen_size=44 --set cnn=nature \
			--set learning_rate=5e-4 --set clip_range=0.2 --set clip_range_vf=0.2 --set n_epochs=3 --set gae_lambda=0.9
		;;
	*)
		echo "results.sh: there is no part $part" >&2
		exit 2
		;;
	esac
done
"${PYTHON:-python3}" "$scripts/results_csv.py" "$out" >"$out/results.csv"
