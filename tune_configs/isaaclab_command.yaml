# Isaac Lab's own training command, unmodified, in a few minutes on two CPU cores with no network.
# stand_ins/ holds a plain cart and pole. For NVIDIA's robots, leave out the command's first line.
command: >-
  ISAACSIM_ASSET_ROOT=./stand_ins NEWTON_ASSET_DIR=./stand_ins
  isaaclab train --rl_library rsl_rl --task Isaac-Cartpole --device cpu
  --seed {seed} --max_iterations {steps} {flags} {overrides}
steps: 60                         # rsl_rl logs by iteration
iterations: 20
metric: Train/mean_reward
mode: max
params:
  num_envs: 256                   # a plain key goes to {flags}, and a dotted one to {overrides}
  agent.device: cpu
  agent.algorithm.schedule: fixed # the adaptive schedule would forget the learning rate
search:
  agent.algorithm.learning_rate: {grid: [1e-4, 1e-3, 1e-2]}
seeds: 3
asha: false                       # three configs are too few to cut any
resources: {gpu: 0}
