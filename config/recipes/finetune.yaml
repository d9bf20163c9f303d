# The shipped weights, adapted to your own frames: rasod train finetune --data SET_OR_BAG
network: {preset: lite}
start_from: default
retain: 0.5
check_alignment: true
export: true
preprocessing: {size: 256}
epochs: 4
epoch_size: 640
batch: 8
# The faults and the gates' loss keep the reliability signal, which would otherwise fade.
augmentation:
  crop: 0.25
  shrink: 0.18
  colour: 0.6
  narrow: 0.2
  rgb_fault: 0.3
  thermal_fault: 0.3
loss: {iou: 1.6, streams: 0.3, sum: 1.5, edges: 3.0, gates: 1.5}
optimiser:
  rate: 3.0e-4
  backbone_scale: 0.1
  weight_decay: 0.03
  warmup: 0.05
  clip_norm: 5.0
  average: 0.99
freeze: [conv_dw]
