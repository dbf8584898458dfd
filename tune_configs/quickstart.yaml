# Race 10 GRPO configs at balancing MuJoCo's inverted pendulum, a few CPU seconds a run.
# The return is the number of steps before the pole falls: about 24 untrained, and 100 at best.
trainer: grpo
iterations: 16
params:
  env: InvertedPendulum-v5
  max_steps: 100
  groups: 4
  group_size: 6
  eval: {episodes: 8}
search:
  learning_rate: {grid: [0.0001, 0.0005, 0.002, 0.008, 0.03]}
  noise: {grid: [0.05, 0.2]}
tolerance: 30  # The finalists get more seeds until none can be better than the leader by this much.
resources: {gpu: 0}
