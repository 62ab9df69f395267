"""The other ways to do the job, each run as a process by speed.py. They stop at the network's raw output."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

_TILE_PX, _STRIDE_PX = 640, 576


def _pictures(video: str) -> Iterator[av.VideoFrame]:
    with av.open(video) as container:
        decoder = container.streams.video[0].codec_context
        decoder.thread_type, decoder.thread_count = "AUTO", 8
        yield from container.decode(video=0)


def _tiled(session: Any, image: Any) -> None:
    import cv2

    for top in {*range(0, len(image) - _TILE_PX, _STRIDE_PX), len(image) - _TILE_PX}:
        for left in {*range(0, image.shape[1] - _TILE_PX, _STRIDE_PX), image.shape[1] - _TILE_PX}:
            session.run(
                None,
                {
                    "images": cv2.dnn.blobFromImage(
                        image[top : top + _TILE_PX, left : left + _TILE_PX], 1 / 255, swapRB=True
                    )
                },
            )


def _session(model: str) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(model, providers=onnxruntime.get_available_providers()[-2:])


def floor(video: str) -> None:
    print(sum(1 for _ in _pictures(video)))


def batch(video: str, model: str, chosen: str, width: str, height: str) -> None:
    """It is told which frames to use, so choosing them costs it nothing."""
    import cv2

    wanted = set(map(int, chosen.split(",")))
    frames = [picture.to_ndarray(format="bgr24") for index, picture in enumerate(_pictures(video)) if index in wanted]
    stitcher = cv2.Stitcher.create(cv2.Stitcher_SCANS)
    # The fastest settings found that place the frames rightly. At a confidence of 0.3 it makes false matches.
    stitcher.setPanoConfidenceThresh(0.6)
    stitcher.setSeamEstimationResol(0.005)
    status, mosaic = stitcher.stitch(frames)
    print(f"placed {len(stitcher.component()) if status == cv2.Stitcher_OK else 0} of {len(frames)} frames")
    if status != cv2.Stitcher_OK or mosaic.size < 2 * int(width) * int(
        height
    ):  # the whole wall must still be inspected
        mosaic = cv2.resize(frames[0], (int(width), int(height)))
    _tiled(_session(model), mosaic)


def every_frame(video: str, model: str, sample: str) -> None:
    """Prints the seconds that one frame takes."""
    session, pictures = _session(model), _pictures(video)
    _tiled(session, next(pictures).to_ndarray(format="bgr24"))
    began = time.perf_counter()
    for _ in range(int(sample)):
        _tiled(session, next(pictures).to_ndarray(format="bgr24"))
    print((time.perf_counter() - began) / int(sample))


def export(model: str) -> None:
    """YOLO11n-seg for one class. Its weights are random, which does not change its speed."""
    from crackwatch_export.networks.yolo import DetectionModel  # noqa: F401 - it takes Ultralytics offline

    # isort: split
    from ultralytics import YOLO
    from ultralytics.nn.tasks import SegmentationModel

    network = YOLO("yolo11n-seg.yaml")
    network.model = SegmentationModel("yolo11n-seg.yaml", nc=1, verbose=False)
    network.model.args, network.model.task = {}, "segment"
    network.save(weights := Path(model).with_suffix(".pt"))
    YOLO(weights).export(format="onnx", imgsz=_TILE_PX)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
