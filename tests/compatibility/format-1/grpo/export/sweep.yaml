name: grpo-c00
trainer: grpo
iterations: 8
metric: eval/return
mode: max
params:
  env: Reacher-v5
  max_steps: 6
  network.width: 4
  network.depth: 1
  epochs: 100
  groups: 2
  group_size: 2
  bank.share: 0.5
  eval.episodes: 2
  rollouts.keep: all
seeds: [1]
asha: false
resources: {gpu: 0.0}
