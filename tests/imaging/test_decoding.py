import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from rasod_ros.errors import FrameError
from rasod_ros.imaging.decoding import _ENCODINGS, decode_image_message
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from tests.helpers.images import compute_mean_absolute_error
from tests.helpers.messages import make_compressed_message, make_image_message
from tests.helpers.transports import encode_rvl, make_depth_message, make_zstd_message

RGB_IMAGE = cv2.resize(np.random.default_rng(0).integers(20, 235, (3, 4, 3), np.uint8), (64, 48))
THERMAL_COUNTS = np.random.default_rng(1).integers(6700, 7100, (48, 64), np.uint16)
ALPHA_CHANNEL = np.full((48, 64, 1), 255, np.uint8)


def make_yuv_planes():
    y, u, v = np.split(cv2.cvtColor(RGB_IMAGE, cv2.COLOR_RGB2YUV_I420).ravel(), [48 * 64, 60 * 64])
    return y.reshape(48, 64), u.reshape(24, 32), v.reshape(24, 32)


def make_packed_yuv(luma_first):
    y, u, v = make_yuv_planes()
    chroma = np.dstack([u, v]).reshape(24, 64).repeat(2, axis=0)
    return np.dstack([y, chroma] if luma_first else [chroma, y])


def make_bayer_image(pattern):
    raw = np.empty((48, 64), np.uint8)
    for cell_index, color in enumerate(pattern):
        cell_slice = np.s_[cell_index // 2 :: 2, cell_index % 2 :: 2]
        raw[cell_slice] = RGB_IMAGE[cell_slice][..., "rgb".index(color)]
    return raw


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    {
        "rgb8": RGB_IMAGE,
        "bgr8": RGB_IMAGE[..., ::-1],
        "8UC3": RGB_IMAGE[..., ::-1],
        "rgba8": np.dstack([RGB_IMAGE, ALPHA_CHANNEL]),
        "bgra8": np.dstack([RGB_IMAGE[..., ::-1], ALPHA_CHANNEL]),
        "rgb16": RGB_IMAGE * np.uint16(257),
        "bgr16": RGB_IMAGE[..., ::-1] * np.uint16(257),
    }.items(),
)
def test_color_encodings_decode_to_same_image(encoding, pixels):
    assert np.array_equal(
        normalize_rgb(decode_image_message(make_image_message(pixels, encoding))), RGB_IMAGE
    )


def test_mono_rgb_camera_is_expanded_to_three_channels():
    assert np.array_equal(
        normalize_rgb(decode_image_message(make_image_message(RGB_IMAGE[..., 0]))),
        RGB_IMAGE[..., [0, 0, 0]],
    )


@pytest.mark.parametrize(("encoding", "luma_first"), [("yuv422_yuy2", True), ("yuv422", False)])
def test_packed_yuv_decodes_to_rgb(encoding, luma_first):
    assert (
        compute_mean_absolute_error(
            decode_image_message(make_image_message(make_packed_yuv(luma_first), encoding)),
            RGB_IMAGE,
        )
        < 3
    )


@pytest.mark.parametrize("step", [64, 96])
@pytest.mark.parametrize("encoding", ["nv12", "nv21"])
def test_planar_yuv_decodes_to_rgb(encoding, step):
    y, u, v = make_yuv_planes()
    chroma = np.dstack([u, v] if encoding == "nv12" else [v, u]).reshape(24, 64)
    message = make_image_message(np.vstack([y, chroma]), encoding, height=48, step=step)
    assert compute_mean_absolute_error(decode_image_message(message), RGB_IMAGE) < 3


@pytest.mark.parametrize(("padding", "step"), [(0, 64), (0, 192), (8, 72)])
def test_nv24_decodes_to_rgb(padding, step):
    y, u, v = make_yuv_planes()
    chroma = np.dstack([u, v]).repeat(2, axis=0).repeat(2, axis=1).reshape(48, 128)
    planes = [np.pad(y, ((0, 0), (0, padding))), np.pad(chroma, ((0, 0), (0, 2 * padding)))]
    data = np.concatenate([plane.ravel() for plane in planes])
    message = make_image_message(y, "nv24", step=step, data=data)
    assert compute_mean_absolute_error(decode_image_message(message), RGB_IMAGE) < 3
    assert np.array_equal(decode_image_message(message, "iron"), y)


@pytest.mark.parametrize(("encoding", "luma_first"), [("yuyv", True), ("uyvy", False)])
def test_thermal_yuv_decodes_to_its_luma_plane(encoding, luma_first):
    message = make_image_message(make_packed_yuv(luma_first), encoding)
    assert np.array_equal(decode_image_message(message, "iron"), make_yuv_planes()[0])
    assert decode_image_message(message, "rainbow").shape == RGB_IMAGE.shape


def test_double_height_yuyv_keeps_its_temperatures():
    words = np.vstack([np.full((192, 256), 0x8050), np.full((192, 256), 19000)]).astype("<u2")
    message = make_image_message(words.view(np.uint8).reshape(384, 256, 2), "yuv422_yuy2")
    planes = ThermalNormalizer().crop_image(decode_image_message(message, "iron"))
    assert (set(planes.pixels.flat), set(planes.radiometric.flat)) == ({0x50}, {19000})


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_are_demosaiced(pattern, bits):
    raw = make_bayer_image(pattern) if bits == 8 else make_bayer_image(pattern) * np.uint16(257)
    assert (
        compute_mean_absolute_error(
            normalize_rgb(decode_image_message(make_image_message(raw, f"bayer_{pattern}{bits}"))),
            RGB_IMAGE,
        )
        < 2
    )


@pytest.mark.parametrize("padding", [1, 32])
@pytest.mark.parametrize("pixels", [RGB_IMAGE, THERMAL_COUNTS])
def test_row_padding_is_removed(pixels, padding):
    rows = np.pad(pixels.reshape(48, -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=9)
    message = make_image_message(pixels, step=rows.shape[1], data=rows.ravel())
    assert np.array_equal(decode_image_message(message), pixels)


def test_big_endian_data_is_byte_swapped():
    assert np.array_equal(
        decode_image_message(make_image_message(THERMAL_COUNTS.astype(">u2"), is_bigendian=1)),
        THERMAL_COUNTS,
    )


@pytest.mark.parametrize(
    ("encoding", "dtype"),
    [("mono16", "u2"), ("16UC1", "u2"), ("16SC1", "i2"), ("32SC1", "i4"), ("32FC1", "f4")],
)
def test_raw_thermal_values_are_preserved(encoding, dtype):
    assert np.array_equal(
        decode_image_message(make_image_message(THERMAL_COUNTS.astype(dtype), encoding)),
        THERMAL_COUNTS,
    )


@pytest.mark.parametrize("image_format", ["jpg", "jpeg", "rgb8; jpeg compressed bgr8", ""])
def test_jpeg_decodes_under_any_format_string(image_format):
    data = cv2.imencode(".jpg", RGB_IMAGE[..., ::-1])[1]
    assert (
        compute_mean_absolute_error(
            decode_image_message(make_compressed_message(data, image_format)), RGB_IMAGE
        )
        < 3
    )


def test_jpeg_channel_order_follows_format_string():
    message = make_compressed_message(
        cv2.imencode(".jpg", RGB_IMAGE)[1], "rgb8; jpeg compressed rgb8"
    )
    assert compute_mean_absolute_error(decode_image_message(message), RGB_IMAGE) < 3


@pytest.mark.parametrize(
    ("encoding", "pixels"), [("rgb8", RGB_IMAGE), ("bgr8", RGB_IMAGE[..., ::-1])]
)
def test_tiff_transport_keeps_the_source_channel_order(encoding, pixels):
    data = cv2.imencode(".tiff", pixels)[1]
    message = make_compressed_message(data, f"{encoding}; tiff compressed ")
    assert np.array_equal(decode_image_message(message), RGB_IMAGE)


def test_thermal_counts_in_jpeg_are_rejected_with_the_png_setting():
    def make_message(counts):
        data = cv2.imencode(".jpg", cv2.convertScaleAbs(counts, alpha=1 / 257))[1]
        return make_compressed_message(data, "mono16; jpeg compressed mono8")

    with pytest.raises(FrameError, match=r"lost its levels.*compressed\.format set to png"):
        decode_image_message(make_message(THERMAL_COUNTS), "iron")
    full_range_message = make_message(RGB_IMAGE[..., 0] * np.uint16(257))
    assert (
        compute_mean_absolute_error(
            decode_image_message(full_range_message, "iron"), RGB_IMAGE[..., 0]
        )
        < 1
    )


@pytest.mark.parametrize("pixels", [RGB_IMAGE, THERMAL_COUNTS])
def test_zstd_transport_is_lossless(pixels):
    message = make_zstd_message(make_image_message(pixels))
    assert np.array_equal(decode_image_message(message), pixels)


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_depth_transport_restores_counts_and_floats(codec):
    counts = THERMAL_COUNTS.copy()
    counts[3:5, 7:], counts[-1, -3:], counts[0, 0] = 0, 0, 65535
    data = encode_rvl(counts) if codec == "rvl" else cv2.imencode(".png", counts)[1].tobytes()
    message = make_depth_message(data, f"16UC1; compressedDepth {codec}")
    assert np.array_equal(decode_image_message(message), counts)
    message = make_depth_message(data, f"32FC1; compressedDepth {codec}", (10100.0, -9.0))
    expected = np.where(counts > 0, 10100 / (counts + 9.0), np.nan)
    np.testing.assert_allclose(decode_image_message(message), expected, rtol=1e-6)


def encode_tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return make_compressed_message(file.getvalue(), "tiff")


@pytest.mark.parametrize("has_alpha", [False, True])
@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "i4", "i8", "f4", "f8"])
def test_tiff_of_any_sample_type_keeps_its_values(dtype, has_alpha):
    pixels = np.dstack([THERMAL_COUNTS, ALPHA_CHANNEL]) if has_alpha else THERMAL_COUNTS
    options = {"photometric": "minisblack", "extrasamples": ["unassalpha"] * has_alpha}
    decoded = decode_image_message(encode_tiff(pixels.astype(dtype), compression="lzw", **options))
    assert np.array_equal(decode_image_message(make_image_message(decoded)), THERMAL_COUNTS)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (np.moveaxis(RGB_IMAGE, 2, 0), {"planarconfig": "separate"}),
        (np.dstack([RGB_IMAGE, ALPHA_CHANNEL]), {}),
        (RGB_IMAGE / np.float32(255), {}),
        (np.rot90(RGB_IMAGE), {"extratags": [(274, "H", 1, 6)]}),
    ],
)
def test_color_tiff_layouts_decode_to_same_image(pixels, options):
    message = encode_tiff(pixels, photometric="rgb", **options)
    assert np.array_equal(normalize_rgb(decode_image_message(message)), RGB_IMAGE)


def test_png_preserves_16_bit_depth():
    message = make_compressed_message(
        cv2.imencode(".png", THERMAL_COUNTS)[1], "mono16; png compressed"
    )
    assert np.array_equal(decode_image_message(message), THERMAL_COUNTS)


def test_compressed_bayer_image_is_demosaiced():
    data = cv2.imencode(".png", make_bayer_image("grbg"))[1]
    assert (
        compute_mean_absolute_error(
            decode_image_message(make_compressed_message(data, "bayer_grbg8; png compressed")),
            RGB_IMAGE,
        )
        < 2
    )


def make_oversized_png_message(declared_size):
    data = bytearray(cv2.imencode(".png", RGB_IMAGE)[1].tobytes())
    data[16:24] = struct.pack(">II", declared_size, declared_size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return make_compressed_message(data, "png")


def make_truncated_message(suffix):
    data = cv2.imencode(suffix, cv2.resize(RGB_IMAGE, (320, 240)))[1]
    return make_compressed_message(data[: len(data) * 2 // 3], suffix[1:])


@pytest.mark.parametrize(
    ("message", "expected_message"),
    [
        (make_image_message(RGB_IMAGE, data=np.zeros(0, np.uint8)), "no data"),
        (make_image_message(RGB_IMAGE, data=RGB_IMAGE.ravel()[:5000]), "truncated"),
        (make_image_message(RGB_IMAGE, "h264"), "unknown encoding 'h264'"),
        (make_image_message(RGB_IMAGE, width=0), "empty"),
        (make_image_message(RGB_IMAGE, step=64), "step 64"),
        (make_image_message(RGB_IMAGE, "mono8", step=64), "too many"),
        (make_image_message(RGB_IMAGE, width=9000, height=9000), "64 megapixels"),
        (make_oversized_png_message(9000), "64 megapixels"),
        (make_oversized_png_message(60000), "64 megapixels"),
        (make_compressed_message(b"not an image", "jpeg"), "not a JPEG"),
        (make_truncated_message(".jpg"), "truncated"),
        (make_truncated_message(".png"), "truncated"),
        (make_truncated_message(".tiff"), "truncated"),
        (make_zstd_message(make_image_message(RGB_IMAGE, width=9000, height=9000)), "megapixels"),
        (make_zstd_message(make_image_message(RGB_IMAGE, data=np.zeros(10**6, "u1"))), "corrupt"),
        (
            make_depth_message(encode_rvl(0 * THERMAL_COUNTS), "32FC1; compressedDepth rvl"),
            "depth_max",
        ),
    ],
)
def test_invalid_message_raises_frame_error_with_cause(message, expected_message):
    with pytest.raises(FrameError, match=expected_message):
        decode_image_message(message)


def test_oversized_png_chunk_is_rejected_before_imdecode(monkeypatch):
    data = bytearray(cv2.imencode(".png", RGB_IMAGE)[1].tobytes())
    data[data.index(b"IDAT") - 4] = 0x7F
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(FrameError, match="corrupt"):
        decode_image_message(make_compressed_message(data, "png"))


def assert_decoded_or_rejected(message):
    for normalize_image, palette, channels in (
        (normalize_rgb, None, (3,)),
        (ThermalNormalizer(), "iron", ()),
    ):
        try:
            pixels = decode_image_message(message, palette)
            normalized = normalize_image(pixels)
        except FrameError as error:
            assert str(error)
        else:
            assert (normalized.dtype, normalized.shape) == (np.uint8, pixels.shape[:2] + channels)


@given(st.data())
def test_arbitrary_image_message_is_decoded_or_rejected(data):
    dimension = st.integers(0, 9) | st.just(2**32 - 1)
    encoding = data.draw(st.sampled_from(sorted(_ENCODINGS)) | st.text(max_size=6))
    dtype_code, channels, _ = _ENCODINGS.get(encoding, ("u1", 1, None))
    width, height = data.draw(dimension), data.draw(dimension)
    step = data.draw(st.just(width * channels * int(dtype_code[1])) | st.integers(0, 80))
    byte_count = data.draw(
        st.just(min(step * height, 999))
        | st.just(min(3 * step * height, 999))
        | st.integers(0, 999)
    )
    content = np.frombuffer(
        data.draw(st.binary(min_size=byte_count, max_size=byte_count)), np.uint8
    )
    fields = {"width": width, "height": height, "step": step, "data": content}
    message = make_image_message(RGB_IMAGE, is_bigendian=data.draw(st.integers(0, 1)), **fields)
    message.encoding = encoding
    assert_decoded_or_rejected(message)
    if step < 2**32:
        assert_decoded_or_rejected(make_zstd_message(message))


@given(
    st.sampled_from([".jpg", ".png", ".tiff"]),
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4),
)
def test_corrupted_compressed_image_is_decoded_or_rejected(suffix, corrupted_bytes):
    data = cv2.imencode(suffix, RGB_IMAGE)[1].copy()
    for index, value in corrupted_bytes:
        data[index] = value
    assert_decoded_or_rejected(make_compressed_message(data, suffix[1:]))


@given(
    st.sampled_from(
        [
            make_zstd_message(make_image_message(THERMAL_COUNTS)),
            make_depth_message(
                encode_rvl(THERMAL_COUNTS), "32FC1; compressedDepth rvl", (9.0, 1.0)
            ),
            encode_tiff(THERMAL_COUNTS.astype("f8"), compression="zlib", tile=(16, 16)),
        ]
    ),
    st.lists(st.tuples(st.integers(0, 40) | st.integers(0, 400), st.integers(0, 255)), max_size=4),
    st.none() | st.integers(0, 500),
)
def test_corrupted_transport_payload_is_decoded_or_rejected(message, corrupted_bytes, length):
    data = message.data.copy()
    for index, value in corrupted_bytes:
        data[index] = value
    assert_decoded_or_rejected(make_compressed_message(data[:length], message.format))
