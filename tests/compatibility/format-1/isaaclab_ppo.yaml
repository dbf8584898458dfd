trainer: isaaclab_ppo
iterations: 4
params:
  task: Isaac-Cartpole
  assets: offline
  num_envs: 8
  eval_episodes: 8
  env.episode_length_s: 0.1
  agent.num_steps_per_env: 4
  agent.actor.hidden_dims: [4]
  agent.critic.hidden_dims: [4]
  agent.algorithm.num_learning_epochs: 2
  agent.algorithm.num_mini_batches: 2
seeds: 1
resources: {cpu: 1}
