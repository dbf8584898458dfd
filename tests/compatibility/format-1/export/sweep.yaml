name: halfway-c00
trainer: toys:Toy
iterations: 8
metric: score
mode: max
params:
  sleep: 0.05
  quality: 5
seeds: [3]
asha: false
resources: {cpu: 2.0}
