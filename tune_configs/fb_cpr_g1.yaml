# FB-CPR on the Unitree G1 at the published size: 440 M parameters and 6 M updates, for one 80 GB GPU.
# The trainer's defaults are that run. It trains on generated clips until you name your motions.
trainer: fb_cpr
iterations: 1000                  # 6,000 updates each, and an evaluation after every 25
params:
  # train_config: my_config.json            # a published config, which the params below override
  # env.lafan_tail_path: motions/lafan1/g1  # a folder of motion files
  # env.simulator: warp                     # or isaaclab: physics on the GPU too
  agent.model.amp: true
  agent.compile: true
  agent.cudagraphs: true
  checkpoint_buffer: false        # replay would add 25 GiB to every checkpoint
seeds: 1
resources: {cpu: 8, gpu: 1}
