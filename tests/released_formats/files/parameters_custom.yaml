/**:
  ros__parameters:
    model: /opt/models/custom.onnx
    backend: openvino
    precision: fp32
    input_size: 128
    autostart: false
    sync: message_filters
    sync_window: 0.02
    thermal_offset: -0.05
    offset_tolerance: 0.1
    camera_timeout: 0.6
    frozen_after: 1.5
    max_age: 0.25
    max_rate: 15.0
    reliability_warn: 0.4
    reliability_hysteresis: 0.2
    mask_threshold: 0.6
    min_object_area: 0.01
    detections: true
    thermal_palette: black_hot
    thermal_crop_top: 2
    thermal_crop_bottom: 3
    alignment: /opt/models/alignment.yaml
    undistort: true
