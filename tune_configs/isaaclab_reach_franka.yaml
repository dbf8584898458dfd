# Which learning rate trains Isaac-Reach-Franka best? Needs a GPU and NVIDIA's assets.
# Without those assets, add `--set params.assets=menagerie`.
# Because the rate is searched, the schedule becomes fixed: the task's adaptive one would overwrite the rate.
# Configs are ranked by the task's success rate, since a curriculum changes the reward in iteration 188.
trainer: isaaclab_ppo
iterations: 300
params:
  task: Isaac-Reach-Franka
  num_envs: 4096
search:
  learning_rate: {grid: [3e-4, 1e-3, 3e-3]}
seeds: {start: 3, max: 5}
asha: false                       # three configs are too few to cut any
resources: {cpu: 2, gpu_memory: 8GiB}
timeout: 30m
