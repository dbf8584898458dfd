# Isaac-Cartpole on two data-parallel Ray Train workers, small enough for two CPU cores with no network.
# Each worker simulates its own `num_envs`. On a cluster, set `gpu: 1` and drop `assets`.
trainer: isaaclab_ppo
iterations: 90
metric: Train/mean_reward
mode: max
params:
  task: Isaac-Cartpole
  assets: offline
  num_envs: 128
  learning_rate: 8e-3
  agent.algorithm.schedule: fixed
seeds: 2
asha: false
resources: {cpu: 1, gpu: 0, workers: 2}
timeout: 10m
