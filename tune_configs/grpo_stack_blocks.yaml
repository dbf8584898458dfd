# Fine-tune a cloned policy on two-arm block stacking, with the branch bank off and on (4 CPU minutes a run).
# The demonstrations are deliberately few, to leave GRPO something to do. With 100, cloning alone is enough.
trainer: grpo
iterations: 450
params:
  env: StackTwoBlocks
  network: {width: 128}
  chunk: 4
  execute: 2
  cloning: {demonstrations: expert, episodes: 17, learning_rate: 3e-3}
  noise: 0.2
  learning_rate: 1.5e-4
  schedule: linear
  kl_coef: 1e-4
  eval: {episodes: 128, every: 30}
  rollouts: {keep: all, max_size: 5MiB}
search:
  bank.share: {grid: [0, 0.25]}
seeds: 3
resources: {gpu: 0}
