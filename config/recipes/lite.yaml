# The small network, distilled from the result of the `base` recipe. See docs/training.md.
network: {preset: lite}
teacher: runs/base/best.safetensors
data:
  - {path: datasets/DUTS-TR, weight: 0.64, holdout: 0.02}
  - {path: datasets/street, weight: 0.11, holdout: 0.05}
  - {path: datasets/people, weight: 0.075, holdout: 0.05}
  - {path: datasets/indoor, weight: 0.06, holdout: 0.05}
  - {path: datasets/tabletop, weight: 0.03, holdout: 0.05}
  - {path: datasets/CIDIS, weight: 0.045, holdout: 0.04, background: true}
  - {path: datasets/road, weight: 0.024, holdout: 0.06}
  - {path: datasets/close-range, weight: 0.016, holdout: 0.0}
preprocessing: {size: 256}
sizes: [[256, 192, 256, 256, 128, 256, 320]]
epochs: 2
epoch_size: 256000
batch: 64
augmentation:
  crop: 0.25
  orientation: 0.2
  aspect: 0.15
  shrink: 0.18
  paste: 0.2
  colour: 0.65
  empty: 0.04
  plain: 0.04
  narrow: 0.12
  misalign: 0.12
  rgb_fault: 0.4
  thermal_fault: 0.46
loss: {iou: 1.6, streams: 0.3, sum: 1.5, edges: 3.0, gates: 1.5, consistency: 1.0, features: 1.5}
optimiser:
  rate: 1.6e-3
  backbone_scale: 0.3
  weight_decay: 0.04
  warmup: 0.03
  clip_norm: 5.0
  average: 0.998
