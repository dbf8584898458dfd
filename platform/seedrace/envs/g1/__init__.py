"""The Unitree G1 humanoid with 29 joints, in MuJoCo. `robot.G1` is the way in."""
