# RoboEval's two Pandas stack two blocks, from a head camera. Install RoboEval first, as below.
# It is in no package registry, and its own pins conflict with seedrace's, so it goes on the path as a clone:
#   git clone https://github.com/Robo-Eval/RoboEval
#   git -C RoboEval checkout f36dfd4
#   git -C RoboEval submodule update --init thirdparty/mujoco_menagerie
#   export PYTHONPATH=$PWD/RoboEval
#   pip install --no-deps git+https://github.com/helen9975/mojo
#   pip install dm-control==1.0.45 mujoco-utils numpy-quaternion pyquaternion
# Drawing needs EGL or OSMesa. seedrace tests this example on a stand-in with RoboEval's interface.
#
# As it stands, it trains a new policy, which shows that everything works but is unlikely ever to stack.
# To fine-tune a LeRobot ACT, replace `policy` and `chunk` with `checkpoint: FOLDER`, and remove `search`:
# the run then finds its own learning rate and noise.
trainer: grpo
iterations: 20
metric: eval/return
params:
  env: roboeval_stack:Stack
  # A checkpoint needs the action mode, the cameras, the rate and the shadows of its dataset.
  env_kwargs: {absolute: true, cameras: [head], pixels: 256, control_frequency: 20, shadows: false}
  observations: {observation.state: proprioception, observation.images.head: rgb_head}
  reward: progress
  max_steps: 400
  num_envs: 4
  policy: act
  chunk: 16
  execute: 8
  groups: 2
  minibatch_size: 128
  target_kl: 0.05
  eval: {episodes: 8, every: 5}
search:
  learning_rate: {grid: [1e-4, 3e-4]}
seeds: 2
resources: {cpu: 2}   # Add `gpu: 1` to draw and to train on a GPU.
