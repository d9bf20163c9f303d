# The authors' own structure and loss, which depart from the paper as docs/paper.md lists.
network: {preset: released}
data:
  - {path: datasets/VT5000/Train, holdout: 0.0}
preprocessing: {size: 352, resampling: pillow}
epochs: 100
batch: 16
loss: {sum: 1.0, edges: 5.0}
optimiser: {clip_value: 0.5}
