"""A user's task package: the cartpole with no measure of success, and with two kinds of curriculum."""

import gymnasium
import torch
import warp
from isaaclab.envs import mdp
from isaaclab.managers import CurriculumTermCfg, ManagerTermBase
from isaaclab.utils import configclass
from isaaclab_rl.rsl_rl import RslRlRNNModelCfg
from isaaclab_tasks.core.cartpole.agents.rsl_rl_ppo_cfg import CartpolePPORunnerCfg
from isaaclab_tasks.core.cartpole.cartpole_manager_env_cfg import CartpoleEnvCfg


@warp.kernel
def idle_kernel():
    pass


class Levels(ManagerTermBase):
    """Promotes a robot after each episode."""

    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.levels = torch.zeros(env.num_envs)

    def __call__(self, env, env_ids):
        self.levels[env_ids] += 1
        return self.levels.mean()


@configclass
class Curriculum:
    alive = CurriculumTermCfg(
        func=mdp.modify_reward_weight, params={"term_name": "alive", "weight": 50.0, "num_steps": 8}
    )
    level = CurriculumTermCfg(func=Levels)


@configclass
class OwnEnvCfg(CartpoleEnvCfg):
    curriculum: Curriculum = Curriculum()

    def __post_init__(self):
        super().__post_init__()
        self.rewards.success_rate = None


@configclass
class RecurrentAgentCfg(CartpolePPORunnerCfg):
    actor = RslRlRNNModelCfg(
        hidden_dims=[8],
        activation="elu",
        distribution_cfg=RslRlRNNModelCfg.GaussianDistributionCfg(init_std=1.0),
        rnn_type="lstm",
        rnn_hidden_dim=8,
        rnn_num_layers=1,
    )


gymnasium.register(
    "Own-Cartpole",
    entry_point="isaaclab.envs:ManagerBasedRLEnv",
    disable_env_checker=True,
    kwargs={
        "env_cfg_entry_point": f"{__name__}:OwnEnvCfg",
        "rsl_rl_cfg_entry_point": f"{__name__}:CartpolePPORunnerCfg",
        "rsl_rl_recurrent_cfg_entry_point": f"{__name__}:RecurrentAgentCfg",
    },
)
