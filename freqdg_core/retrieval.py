"""mAP and CMC for re-identification, from the ranks of the true matches alone."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

JUNK = -1
SCORES_AT_ONCE = 2**25  # 128 MB of similarities


@dataclass(frozen=True)
class RetrievalMetrics:
    mean_ap: float
    cmc: np.ndarray  # cmc[k] is the fraction of queries with a match in the first k + 1 places
    unmatched: np.ndarray  # the indices of queries with no valid match, which are not averaged


def retrieval_metrics(
    query: Any,
    query_ids: Any,
    query_cameras: Any,
    gallery: Any,
    gallery_ids: Any,
    gallery_cameras: Any,
    max_rank: int = 50,
) -> RetrievalMetrics:
    """Rank `gallery` (G, D) by cosine distance to each row of `query` (Q, D).

    Gallery pictures with id -1, or with the query's id and camera, are ignored. Ties never
    depend on the gallery's order: a match ranks behind every picture that is equally close.
    """
    query, query_ids, query_cameras = _checked("query", query, query_ids, query_cameras)
    gallery, ids, cameras = _checked("gallery", gallery, gallery_ids, gallery_cameras)
    if query.shape[1] != gallery.shape[1]:
        raise ValueError(f"query has {query.shape[1]} features and gallery {gallery.shape[1]}")
    kept = np.flatnonzero(ids != JUNK)
    ids, cameras = ids[kept], cameras[kept]
    rows, column, repeats = _distinct(gallery, kept)
    distinct = _unit_rows(gallery[rows])
    by_id = np.argsort(ids, kind="stable")
    starts, ends = (np.searchsorted(ids[by_id], query_ids, side) for side in ("left", "right"))

    precisions, first_ranks, unmatched = [], [], []
    chunk = max(SCORES_AT_ONCE // max(len(rows), 1), 1)
    for first in range(0, len(query), chunk):
        similarities = (_unit_rows(query[first : first + chunk].copy()) @ distinct.T).numpy()
        for i, scores in enumerate(similarities, first):
            same_person = by_id[starts[i] : ends[i]]
            matches = same_person[cameras[same_person] != query_cameras[i]]
            if not len(matches):
                unmatched.append(i)
                continue
            wrong, right = _counts(scores, repeats, column[same_person], column[matches])
            precisions.append(np.mean(right / (right + wrong)))
            first_ranks.append(wrong[-1])
    if not precisions:
        raise ValueError(
            "No query has a match in the gallery from another camera. "
            "For data with no cameras, give query and gallery different camera numbers."
        )
    cmc = np.bincount(first_ranks, minlength=max_rank)[:max_rank].cumsum() / len(first_ranks)
    return RetrievalMetrics(float(np.mean(precisions)), cmc, np.array(unmatched, dtype=int))


def _counts(
    scores: np.ndarray, repeats: np.ndarray, same_person: np.ndarray, matches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each match, worst first: how many wrong and right answers score at least as high."""
    thresholds = np.sort(scores[matches])

    def at_least(values: np.ndarray) -> np.ndarray:
        keep = values >= thresholds[0]
        if np.count_nonzero(keep) < len(values) // 8:  # otherwise selecting costs more than sorting
            values = values[keep]
        return len(values) - np.searchsorted(np.sort(values), thresholds)

    wrong = at_least(scores) + at_least(scores[repeats]) - at_least(scores[same_person])
    return wrong, at_least(thresholds)


def _distinct(gallery: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows in an order set by their content, each picture's row, and the repeats.

    A matrix product rounds by position, which would otherwise break ties by gallery order.
    """
    digests = np.array([hashlib.sha1(gallery[i].tobytes()).digest() for i in kept], dtype="S20")
    _, first, column = np.unique(digests, return_index=True, return_inverse=True)
    return kept[first], column, np.delete(column, first)


def _unit_rows(features: np.ndarray) -> torch.Tensor:
    rows = torch.from_numpy(features)
    return rows.div_(rows.norm(dim=1, keepdim=True).clamp_min(1e-30))


def _checked(name: str, *values: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def array(value: Any) -> np.ndarray:
        if isinstance(value, torch.Tensor):
            value = (value.float() if value.dtype == torch.bfloat16 else value).detach().cpu()
        return np.asarray(value)

    features, ids, cameras = map(array, values)
    if features.ndim != 2 or not ids.shape == cameras.shape == features.shape[:1]:
        raise ValueError(
            f"{name} needs features (N, D), ids (N,) and cameras (N,), "
            f"not {features.shape}, {ids.shape} and {cameras.shape}"
        )
    features = features.astype(np.float32, copy=False)
    if not np.isfinite(features.sum(dtype=np.float64)):
        raise ValueError(f"{name} features hold NaN or infinity")
    return features, ids, cameras
