# The shipped weights. models/README.md says where each set comes from.
network: {preset: lite}
data:
  - {path: datasets/DUTS-TR, weight: 0.81, holdout: 0.02}
  - {path: datasets/street/train, weight: 0.15, holdout: 0.1}
  - {path: datasets/road, weight: 0.03, holdout: 0.1}
  - {path: datasets/close-range, weight: 0.01, holdout: 0.0}
preprocessing: {size: 256}
sizes: [[128, 160, 192, 160], [128, 160, 192, 160], [128, 256, 192, 256]]
epochs: 24
epoch_size: 8000
batch: 16
augmentation:
  crop: 0.25
  shrink: 0.18
  colour: 0.6
  empty: 0.04
  plain: 0.05
  narrow: 0.2
  rgb_fault: 0.34
  thermal_fault: 0.52
loss: {iou: 1.6, streams: 0.3, sum: 1.5, edges: 3.0, gates: 1.5}
optimiser:
  rate: 1.4e-3
  backbone_scale: 0.15
  weight_decay: 0.03
  warmup: 0.02
  clip_norm: 5.0
  average: 0.996
# The gradient of the depthwise kernels takes a sixth of a CPU step.
freeze: [conv_dw]
