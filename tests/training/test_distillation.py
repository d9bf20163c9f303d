import pytest

torch = pytest.importorskip("torch")

from torch.utils.data import default_collate

from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.rasod import RaSod
from rasod_ros.training.distillation import Distiller
from rasod_ros.training.initialization import load_named_network
from rasod_ros.training.samples import FrameImages, make_validation_sample
from rasod_ros.training.validation import predict_batch
from tests.helpers.images import compute_iou


def make_batch(frame, *masks):
    images = (FrameImages(frame.rgb, frame.thermal, mask) for mask in masks)
    return default_collate(
        [make_validation_sample(frame_images, Preprocessing()) for frame_images in images]
    )


def test_the_teacher_replaces_missing_masks_and_does_not_override_existing_ones(source_frame):
    teacher = load_named_network("lite")
    mask = source_frame.mask.astype("u1") * 255
    batch = make_batch(source_frame, None, mask * 0, mask)
    labeled_batch = Distiller(teacher, RaSod(teacher.architecture)).label_batch(batch)
    assert labeled_batch.has_mask.all()
    assert compute_iou(labeled_batch.mask[0, 0].numpy() / 255, batch.mask[2, 0].numpy() > 127) > 0.8
    assert 90 < labeled_batch.mask[1].max() < 127


def test_the_feature_loss_is_near_zero_only_for_a_copy_of_the_teacher(source_frame):
    torch.manual_seed(0)
    batch = make_batch(source_frame, None, None, None)
    batch = batch._replace(rgb=torch.stack([image.rot90(i) for i, image in enumerate(batch.rgb)]))

    def compute_feature_loss(student):
        distiller = Distiller(load_named_network("lite"), student)
        predict_batch(student, distiller.label_batch(batch))
        return distiller.compute_feature_loss()

    copied_student = load_named_network("lite")
    random_student_loss = compute_feature_loss(RaSod(copied_student.architecture))
    assert random_student_loss.requires_grad
    assert compute_feature_loss(copied_student) < 0.01 < 0.1 < random_student_loss
