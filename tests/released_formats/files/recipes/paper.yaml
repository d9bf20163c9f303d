# The paper's protocol. Its augmentations, loss and optimiser are the defaults of every recipe.
network: {preset: paper}
data:
  # The paper trains on all 2,500 pairs, so the best checkpoint is the last.
  - {path: datasets/VT5000/Train, holdout: 0.0}
preprocessing: {size: 352, resampling: pillow}
epochs: 100
# The paper gives no batch size; this is the authors'.
batch: 16
