"""Stable-Baselines3's PPO as an ordinary script, which saves as it goes and can load what it saved."""

import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure

parser = argparse.ArgumentParser()
parser.add_argument("--env", default="CartPole-v1")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--timesteps", type=int, default=20480, help="how many more to train")
parser.add_argument("--learning-rate", type=float, default=3e-4)
parser.add_argument("--n-steps", type=int, default=1024)
parser.add_argument("--save-every", type=int, default=2048, help="a multiple of --n-steps")
parser.add_argument("--load", help="a checkpoint to go on from")
args = parser.parse_args()

env = make_vec_env(args.env)
if args.load:
    model = PPO.load(args.load, env)
else:
    model = PPO("MlpPolicy", env, args.learning_rate, args.n_steps, seed=args.seed)
model.set_logger(configure("logs", ["tensorboard"]))

end = model.num_timesteps + args.timesteps
while model.num_timesteps < end:
    # A checkpoint holds neither the random state nor the episode in progress. Starting both anew at each
    # checkpoint makes a resumed run the same as an undisturbed one.
    model.set_random_seed(hash((args.seed, model.num_timesteps)) % 2**32)
    model.set_env(env)
    model.learn(min(args.save_every, end - model.num_timesteps), reset_num_timesteps=False)
    model.save(f"models/ppo_{model.num_timesteps}_steps.zip")
