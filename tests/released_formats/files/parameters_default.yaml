# Every parameter of the node, at its default. Copy this file and pass it as params_file.
# Those marked (live) can change while the node runs.
/**:
  ros__parameters:
    # A checkpoint, an exported model or the authors' .pth. Empty: the shipped one.
    model: ""
    # auto takes the fastest that works. One of: auto, openvino, tensorrt, torch.
    backend: auto
    # auto takes the fastest that keeps the accuracy. One of: auto, bf16, fp16, fp32, int8.
    precision: auto
    # The network's input side, a multiple of 32. 0: the model's own.
    input_size: 0
    # Configure and activate without a lifecycle manager.
    autostart: true
    # Which synchroniser pairs the stamps. One of: builtin, message_filters.
    sync: builtin
    # Seconds by which a pair's stamps may differ. 0: 3/4 of the faster period. (live)
    sync_window: 0.0
    # Seconds added to thermal stamps before pairing. (live)
    thermal_offset: 0.0
    # Seconds by which the cameras' delays may differ without a warning. (live)
    offset_tolerance: 0.075
    # Seconds to wait for one camera before going on without it. (live)
    camera_timeout: 0.3
    # Seconds of identical frames that mean frozen. 0: never. (live)
    frozen_after: 0.5
    # Seconds that a pair may wait for the model. (live)
    max_age: 0.5
    # Most outputs a second. 0: no limit. (live)
    max_rate: 0.0
    # A camera whose reliability stays below this is WARN. (live)
    reliability_warn: 0.5
    # How far above reliability_warn it must rise to be OK again. (live)
    reliability_hysteresis: 0.1
    # The saliency above which a pixel is part of an object. (live)
    mask_threshold: 0.5
    # The smallest object, as a share of the frame. (live)
    min_object_area: 0.001
    # Publish saliency/detections; needs vision_msgs.
    detections: false
    # How thermal pixels encode heat. iron also covers white-hot and raw. One of: black_hot, iron,
    # rainbow.
    thermal_palette: iron
    # Rows to cut from the top of thermal frames.
    thermal_crop_top: 0
    # Rows to cut from the bottom of thermal frames.
    thermal_crop_bottom: 0
    # A file from `rasod align`. Empty: both cameras show the same view.
    alignment: ""
    # Undistort each camera that publishes camera_info.
    undistort: false
