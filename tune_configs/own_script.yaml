# An ordinary argparse script, swept as it is, in about a minute on two CPU cores.
# reinforce.py knows nothing of seedrace. It logs to TensorBoard under runs/.
command: python reinforce.py --seed {seed} --total-steps {steps} {flags}
steps: 60000
metric: charts/episodic_return
mode: max
search:
  learning-rate: {loguniform: [1e-4, 1]}
  gamma: {logit: [0.8, 0.999]}
resources: {gpu: 0}
