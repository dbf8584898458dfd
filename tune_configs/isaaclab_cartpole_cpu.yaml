# Three learning rates on Isaac-Cartpole, in a few minutes on two CPU cores with no network.
# The robot is a generated stand-in. The best reward is about 5.
trainer: isaaclab_ppo
iterations: 70
params:
  task: Isaac-Cartpole
  assets: offline
  num_envs: 256
search:
  learning_rate: {grid: [1e-3, 8e-3, 2e-2]}
seeds: 3
asha: false                       # three configs are too few to cut any
resources: {cpu: 1, gpu: 0}
timeout: 10m
