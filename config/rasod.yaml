# Every parameter of the node, at its default. Copy this file and pass it as params_file.
# Those marked (live) can change while the node runs. `make parameters` generates this file.
/**:
  ros__parameters:
    # A checkpoint, exported model or the authors' .pth. Empty or lite: bundled.
    model: ''
    # Inference backend. auto selects the fastest available. One of: auto, openvino, tensorrt,
    # torch.
    backend: auto
    # Numeric precision. auto selects the fastest that keeps accuracy. One of: auto, bf16, fp16,
    # fp32, int8.
    precision: auto
    # Network input size in pixels, a multiple of 32 from 64 to 1024. 0: the model's native size.
    input_size: 0
    # Maximum threads of one inference on the CPU. 0: one per core.
    cpu_threads: 0
    # Index of the CUDA device that runs the model.
    gpu_id: 0
    # Configure and activate without a lifecycle manager.
    autostart: true
    # Synchronizer that matches the stamps. One of: builtin, message_filters.
    sync: builtin
    # Maximum stamp difference in a pair, in seconds. 0: 3/4 of the shorter period. (live)
    sync_window: 0.0
    # Seconds added to thermal stamps before pairing. (live)
    thermal_offset: 0.0
    # Seconds by which the cameras' delays may differ without a warning. (live)
    offset_tolerance: 0.075
    # Seconds to wait for one camera before continuing without it. (live)
    camera_timeout: 0.3
    # Seconds of identical frames until a camera is frozen. 0: disabled. (live)
    frozen_after: 0.5
    # Maximum seconds that a pair waits for inference. (live)
    max_age: 0.5
    # Maximum output rate in Hz. 0: unlimited. (live)
    max_rate: 0.0
    # A camera whose reliability stays below this is WARN. (live)
    reliability_warn: 0.5
    # Margin above reliability_warn at which a camera returns to OK. (live)
    reliability_hysteresis: 0.1
    # The saliency above which a pixel is part of an object. (live)
    mask_threshold: 0.5
    # Minimum object area, as a fraction of the frame. (live)
    min_object_area: 0.00015
    # Path of an image of the RGB frame, nonzero where nothing counts.
    ignore_mask: ''
    # Rule that selects the target among the tracks. nearest needs depth. One of: most_salient,
    # nearest, warmest. (live)
    target_selection: most_salient
    # Track ID to which the target is locked. -1: none. (live)
    target_id: -1
    # Minimum median temperature of the target, in °C. (live)
    target_min_temperature_c: -273.15
    # Maximum median temperature of the target, in °C. (live)
    target_max_temperature_c: 5000.0
    # Publish saliency/detections and detections_3d; needs vision_msgs.
    detections: false
    # Color map of the thermal image. iron also covers white-hot and raw. One of: black_hot, iron,
    # rainbow.
    thermal_palette: iron
    # Kelvin per raw thermal unit. 0: unknown, so no temperatures. (live)
    thermal_kelvin_per_count: 0.0
    # Kelvin at a raw thermal value of 0. (live)
    thermal_kelvin_offset: 0.0
    # Rows to crop from the top of thermal frames.
    thermal_crop_top: 0
    # Rows to crop from the bottom of thermal frames.
    thermal_crop_bottom: 0
    # Path of a file from `rasod align`. Empty: the cameras share one view.
    alignment: ''
    # Correct a measured misalignment. false: use one camera instead.
    auto_align: true
    # Measure the alignment while running. false also disables auto_align.
    check_alignment: true
    # Path of a new alignment file for the measured alignment. Empty: none.
    save_alignment: ''
    # Undistort each camera that publishes camera_info.
    undistort: false
    # Cameras whose frames are rectified. auto: topics named like image_rect. One of: auto, both,
    # none, rgb, thermal.
    rectified: auto
    # Seconds by which a live camera may lag the other and be paired. (live)
    max_delay: 1.5
