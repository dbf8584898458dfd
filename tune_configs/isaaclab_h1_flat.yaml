# Two KL targets for Isaac-Velocity-Flat-H1, on MuJoCo Menagerie's Unitree H1, with no network.
# It needs a GPU to learn to walk. To see it start on a CPU:
#   --set iterations=5 --set params.num_envs=16 --set seeds=1 --set resources.gpu=0
trainer: isaaclab_ppo
iterations: 500
params:
  task: Isaac-Velocity-Flat-H1
  assets: menagerie
  num_envs: 4096
search:
  agent.algorithm.desired_kl: {grid: [0.01, 0.02]}
seeds: {start: 3, max: 5}
asha: false                       # two configs are too few to cut any
resources: {cpu: 2, gpu_memory: 8GiB}
