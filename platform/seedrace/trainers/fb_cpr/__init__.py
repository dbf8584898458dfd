"""FB-CPR with an auxiliary critic: one policy that is prompted by a goal, a motion or a reward.

`learner.py` is the update, `training.py` the loop around it, and `prompting.py` what a trained model does.
"""
