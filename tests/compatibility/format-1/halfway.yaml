trainer: toys:Toy
iterations: 8
params: {sleep: 0.05}
search:
  quality: {grid: [5, 1, 3, 4, 2]}
seeds: {start: 2, max: 3}
asha: {protect: 2}
resources: {cpu: 2}
