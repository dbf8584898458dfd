# FB-CPR on a six-link arm: does the discriminator help? It takes about two CPU minutes a seed.
# A prompt says only where the tip is, so the discriminator must teach the clips' way of getting there.
trainer: fb_cpr
iterations: 10
params:
  env: {name: redundant_arm, example_clips: 32, held_out_clips: 16, max_episode_length_s: 2}
  num_env_steps: 51_200
  online_parallel_envs: 32
  num_seed_steps: 3200
  update_agent_every: 32
  num_agent_updates: 2
  buffer_size: 64_000
  reward_samples: 20_000
  eval_every_steps: 5120
  evaluations: [{window: 8}]
  prioritization: false
  agent:
    compile: false
    aux_rewards: []
    model:
      actor_std: 0.2
      archi:
        z_dim: 8
        f: {model: simple, hidden_dim: 64, hidden_layers: 1}
        critic: {model: simple, hidden_dim: 64, hidden_layers: 1}
        actor: {model: simple, hidden_dim: 64, hidden_layers: 1}
        b: {hidden_dim: 64, hidden_layers: 2, first_bias_std: 1, input_filter: {key: privileged_state}}
        discriminator: {hidden_dim: 64, hidden_layers: 2}
    train:
      batch_size: 128
      discount: 0.9
      action_l2: 1
      lr_f: 1e-3
      lr_actor: 1e-3
      lr_critic: 1e-3
      lr_b: 1e-4
      lr_discriminator: 5e-4
      fb_target_tau: 0.05
      critic_target_tau: 0.05
      train_goal_ratio: 0
      expert_asm_ratio: 1
      z_buffer_size: 2048
      update_z_every_step: 25
      rollout_expert_trajectories: false
search:
  agent.train.reg_coeff: {grid: [0, 0.3]}
seeds: 3
resources: {cpu: 1, gpu: 0}
