# Fine-tune a small ACT transformer on two-arm block stacking (3 CPU minutes a run).
# The demonstrations are deliberately few, to leave GRPO something to do.
trainer: grpo
iterations: 150
params:
  env: StackTwoBlocks
  policy: act
  network: {width: 48, depth: 1}
  chunk: 4
  execute: 2
  cloning: {demonstrations: expert, episodes: 15, updates: 1500, batch_size: 64, learning_rate: 2e-3}
  noise: 0.2
  learning_rate: 1e-4
  schedule: linear
  kl_coef: 1e-4
  eval: {episodes: 128, every: 30}
seeds: 3
resources: {gpu: 0}
