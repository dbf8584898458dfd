# Isaac Lab's own rsl_rl training, resumed after a stop or a crash, in a few minutes on two CPU cores.
# stand_ins/ holds a plain cart and pole. For NVIDIA's robots, leave out the command's first line.
command: >-
  ISAACSIM_ASSET_ROOT=./stand_ins NEWTON_ASSET_DIR=./stand_ins
  isaaclab train --rl_library rsl_rl --task Isaac-Cartpole --device cpu
  --seed {seed} --max_iterations {remaining} {flags} {overrides}
steps: 60                         # rsl_rl logs by iteration, and trains --max_iterations more after a load
iterations: 20
checkpoints: "logs/**/model_{step}.pt"
resume: --checkpoint {checkpoint}
# No `pause`: rsl_rl saves neither the episodes in progress nor a task's curriculum.
metric: Train/mean_reward
mode: max
params:
  num_envs: 256
  agent.device: cpu
  agent.save_interval: 10         # a crash costs at most this many iterations
  agent.algorithm.schedule: fixed
search:
  agent.algorithm.learning_rate: {grid: [1e-4, 1e-3, 1e-2]}
seeds: 3
asha: false                       # three configs are too few to cut any
resources: {gpu: 0}
