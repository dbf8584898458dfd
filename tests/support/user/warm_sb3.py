"""Runs a real Stable-Baselines3 script many times for the price of one import, and kills it where planned.

`serve FOLDER` imports the library and forks for each request. `run FOLDER SCRIPT ...` stands in for
`python SCRIPT ...`, and ends as that fork did.
"""

import json
import os
import runpy
import signal
import socket
import sys
from pathlib import Path

mode, notes, *words = sys.argv[1:]
address = "\0" + notes[-100:]  # An abstract socket, since a test's path may be too long for a file's.


def die_if_planned(moment):
    planned = Path(notes, f"kill {Path.cwd().parent.name} {moment}")
    if planned.exists():
        planned.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def serve():
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # The first optimiser imports much of torch.
    save, train = PPO.save, PPO.train

    def train_noted(model):
        with Path(notes, "trained").open("a") as trained:
            trained.write(f"{Path.cwd().parent.name}\n")
        die_if_planned(f"training {model.num_timesteps}")
        train(model)

    def save_in_halves(model, path):
        save(model, path)
        whole = Path(path).read_bytes()
        Path(path).write_bytes(whole[: len(whole) // 2])
        die_if_planned(f"saving {model.num_timesteps}")
        Path(path).write_bytes(whole)

    PPO.save, PPO.train = save_in_halves, train_noted
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    print("ready", flush=True)
    while True:
        client, _ = server.accept()
        message, (output,), _, _ = socket.recv_fds(client, 1 << 16, 1)
        if (child := os.fork()) == 0:
            os.dup2(output, 1), os.dup2(output, 2)
            folder, sys.argv = json.loads(message)
            os.chdir(folder)
            runpy.run_path(sys.argv[0], run_name="__main__")
            os._exit(0)
        os.close(output)
        client.send(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])).encode())


if mode == "serve":
    serve()
else:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [json.dumps([str(Path.cwd()), words]).encode()], [2])
    status = int(connection.recv(16))
    sys.exit(128 - status if status < 0 else status)
