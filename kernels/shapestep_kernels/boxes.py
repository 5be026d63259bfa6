"""Object detection's last steps: decoding boxes, and dropping those that overlap a better one."""

import numpy as np

from shapestep_kernels.arrays import Array


def corners_from_centres(boxes: Array) -> Array:
    """Rows of (centre, centre, size, size) as rows of (low, low, high, high)."""
    centres, halves = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def decode_boxes(offsets: Array, anchors: Array, scales: Array) -> Array:
    """Corners from SSD's encoding: centres move by a share of the anchor's size, and sizes are logarithms."""
    steps = offsets[..., :4].astype(np.float64) / scales
    centres = steps[..., :2] * anchors[:, 2:] + anchors[:, :2]
    sizes = np.exp(steps[..., 2:]) * anchors[:, 2:]
    return corners_from_centres(np.concatenate([centres, sizes], -1).astype(np.float32))


def overlaps(box: Array, others: Array) -> Array:
    """Intersection over union of one box with each of the others. A box without area overlaps nothing."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    ratios: Array = np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)
    return ratios


def suppress(
    boxes: Array, scores: Array, most: int, max_overlap: float, score_above: float, sigma: float = 0.0
) -> tuple[Array, Array]:
    """Greedy non-maximum suppression. Returns the places and the scores of the kept boxes, best first.

    Boxes are any two opposite corners. With a `sigma`, a smaller overlap lowers a box's score too.
    """
    boxes = np.hstack([np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])])
    alive = np.flatnonzero(scores > score_above)
    left = scores[alive]
    kept: list[int] = []
    kept_scores: list[float] = []
    while alive.size and len(kept) < most:
        best = left.argmax()
        kept.append(alive[best])
        kept_scores.append(left[best])
        overlap = overlaps(boxes[alive[best]], boxes[alive])
        if sigma > 0:
            left = left * np.exp(-0.5 / sigma * np.square(overlap))
        survives = (overlap <= max_overlap) & (left > score_above)
        survives[best] = False
        alive, left = alive[survives], left[survives]
    return np.array(kept, np.int64), np.array(kept_scores, scores.dtype)


def suppress_each_class(
    boxes: Array, scores: Array, most: int, max_overlap: float, score_above: float
) -> Array:
    """Rows of (image, class, box), for boxes [images, boxes, 4] and scores [images, classes, boxes]."""
    rows = [np.zeros((0, 3), np.int64)]
    for image, label in np.argwhere((scores > score_above).any(2)):
        kept, _ = suppress(boxes[image], scores[image, label], most, max_overlap, score_above)
        rows.append(np.stack(np.broadcast_arrays(image, label, kept), 1))
    return np.concatenate(rows)


def just_below(threshold: float) -> float:
    """The float32 before a threshold, which turns `> threshold` into `>=` and `<=` into `<`."""
    return float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))


def filled_up(rows: Array, count: int) -> Array:
    """`rows`, followed by zeros up to `count` of them."""
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


def best_of_each_class(
    boxes: Array, scores: Array, most_per_class: int, most: int, max_overlap: float, score_above: float
) -> tuple[Array, Array]:
    """Suppress within each class of scores [boxes, classes]. Returns the box and the class of the best."""
    _, labels, kept = suppress_each_class(
        boxes[None], scores.T[None], most_per_class, max_overlap, score_above
    ).T
    best = np.argsort(-scores[kept, labels], kind="stable")[:most]
    return kept[best], labels[best]


def best_of_all_classes(
    boxes: Array, scores: Array, labels_per_box: int, most: int, max_overlap: float, score_above: float
) -> tuple[Array, Array]:
    """Suppress once, by each box's best score. Returns the kept boxes, and a row of classes for each."""
    kept, _ = suppress(boxes, scores.max(1), most, max_overlap, score_above)
    return kept, np.argsort(-scores[kept], kind="stable")[:, :labels_per_box]
