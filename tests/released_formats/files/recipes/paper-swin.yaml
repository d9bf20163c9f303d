# Table 5: the paper's protocol with Swin-B.
network: {preset: paper-swin}
data:
  - {path: datasets/VT5000/Train, holdout: 0.0}
# The paper gives no size for Swin-B; these weights were pretrained at 384.
preprocessing: {size: 384, resampling: pillow}
epochs: 100
batch: 16
