command: HF_TOKEN=made-up python train.py --data clips {flags} --seed {seed}
steps: 1
metric: return
mode: max
seeds: 1
params: {anneal: false}
