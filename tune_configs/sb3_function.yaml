# Stable-Baselines3's PPO as a function, in a few minutes on two CPU cores.
# It needs the package stable-baselines3, which `make install` brings.
trainer: sb3_ppo:train
iterations: 20                    # rollouts of n_steps
metric: return
mode: max
params: {policy: MlpPolicy, env: CartPole-v1, n_steps: 1024}
search:
  learning_rate: {grid: [3e-5, 3e-4, 3e-3]}
seeds: 3
asha: false                       # three configs are too few to cut any
resources: {gpu: 0}               # so small a network is quicker on the CPU
