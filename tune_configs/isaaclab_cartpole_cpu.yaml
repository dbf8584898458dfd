# Three learning rates on Isaac-Cartpole, in a few minutes on two CPU cores with no network.
# The robot is a generated stand-in. The best reward is about 5.
trainer: isaaclab_ppo
iterations: 70
metric: Train/mean_reward         # the task's success rate only says that the cart stayed on its rail
mode: max
params:
  task: Isaac-Cartpole
  assets: offline
  num_envs: 256
search:
  learning_rate: {grid: [1e-3, 8e-3, 2e-2]}
seeds: 3
asha: false                       # three configs are too few to cut any
resources: {cpu: 1}
timeout: 10m
