from seedrace.cli.trainers import COMMANDS

(rollouts,) = COMMANDS
