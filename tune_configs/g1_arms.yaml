# FB-CPR on the G1's two arms, which learn to track motions in a few CPU minutes a seed.
# It needs the `humanoid` extra. Compare eval/emd with eval/emd_mean_pose and eval/emd_other_z.
trainer: fb_cpr
iterations: 10
params:
  env:
    name: g1_arms
    lafan_tail_path: null     # a folder of G1 motions, such as LAFAN1's. Null: generated clips
    clip_seconds: 5
    example_clips: 200
    held_out_clips: 16
    max_episode_length_s: 1   # episodes start in a clip, so short ones keep replay near the clips
  num_env_steps: 80_000
  online_parallel_envs: 64
  num_seed_steps: 3200
  update_agent_every: 64
  num_agent_updates: 4
  buffer_size: 100_000
  reward_samples: 20_000
  eval_every_steps: 8000
  evaluations: [{window: 8}]
  prioritization: false
  agent:
    compile: false
    aux_rewards: []
    model:
      actor_std: 0.1
      archi:
        z_dim: 16
        f: {model: simple, hidden_dim: 64, hidden_layers: 1}
        critic: {model: simple, hidden_dim: 64, hidden_layers: 1}
        actor: {model: simple, hidden_dim: 64, hidden_layers: 1}
        # These two see the joints' angles, and not their velocities.
        b: {hidden_dim: 64, hidden_layers: 2, first_bias_std: 1, input_filter: {key: privileged_state}}
        discriminator: {hidden_dim: 64, hidden_layers: 2, input_filter: {key: privileged_state}}
    train:
      batch_size: 128
      discount: 0.7
      action_l2: 0.5          # without it, the actor saturates in its first hundred updates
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
  agent.train.reg_coeff: {grid: [0.05, 0.3]}
seeds: 3
resources: {cpu: 1, gpu: 0}
