trainer: grpo
iterations: 8
seeds: 1
params:
  env: Reacher-v5
  max_steps: 6
  network: {width: 4, depth: 1}
  epochs: 100
  groups: 2
  group_size: 2
  bank: {share: 0.5}
  eval: {episodes: 2}
  rollouts: {keep: all}
resources: {gpu: 0}
