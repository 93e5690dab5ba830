from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from scipy.io import loadmat
from sklearn.metrics import average_precision_score

from freqdg_core import retrieval_metrics
from freqdg_core.data import reid
from freqdg_core.data.catalogue import Shelf, find


def problem(seed, tied):
    random = np.random.default_rng(seed)
    pool = random.normal(size=(12 if tied else 5000, 6))

    def side(count, lowest):
        return (
            pool[random.permutation(5000)[:count] % len(pool)],
            random.integers(lowest, 9, count),
            random.integers(3, size=count),
        )

    return side(25, 0), side(random.integers(15, 300), -1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("tied", [False, True])
def test_matches_scikit_learn_in_any_gallery_order(seed, tied):
    query, gallery = problem(seed, tied)
    features, ids, cameras = gallery
    precisions, ranks, unmatched = [], [], []
    for i, (x, person, camera) in enumerate(zip(*query, strict=True)):
        valid = (ids != -1) & ~((ids == person) & (cameras == camera))
        scores = (features[valid] @ x / np.linalg.norm(features[valid], axis=1)).round(10)
        right = ids[valid] == person
        if not right.any():
            unmatched.append(i)
            continue
        precisions.append(average_precision_score(right, scores))
        ranks.append((scores[~right] >= scores[right].max()).sum())
    result = retrieval_metrics(*query, *gallery)
    assert result.mean_ap == pytest.approx(np.mean(precisions))
    assert result.cmc == pytest.approx([np.mean(np.array(ranks) <= k) for k in range(50)])
    assert result.unmatched.tolist() == unmatched
    order = np.random.default_rng(0).permutation(len(ids))
    assert retrieval_metrics(*query, *[part[order] for part in gallery]).mean_ap == result.mean_ap


def test_unmatched_queries_and_a_short_gallery():
    query, gallery = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[2.0, 0], [2, 2]])
    result = retrieval_metrics(query, [1, 5], [0, 0], gallery, [0, 1], [1, 1])
    assert (result.mean_ap, result.unmatched.tolist()) == (0.5, [1])
    assert result.cmc.tolist() == [0] + [1] * 49
    assert gallery.tolist() == [[2, 0], [2, 2]]  # not normalised in place


def test_bad_input_is_named():
    x = np.eye(2)
    with pytest.raises(ValueError, match="another camera"):
        retrieval_metrics(x, [1, 2], [0, 0], x, [1, 2], [0, 0])
    with pytest.raises(ValueError, match="NaN"):
        retrieval_metrics(x * np.nan, [1, 2], [0, 0], x, [1, 2], [1, 1])
    with pytest.raises(ValueError, match="gallery needs"):
        retrieval_metrics(x, [1, 2], [0, 0], x, [1], [1, 1])


def test_matches_markets_own_lists_of_good_and_junk_pictures():
    root = Shelf(ROOT / "data").locate("market1501")
    if root is None or (folder := find(root, "gt_query")) is None:
        pytest.skip("needs the real Market-1501")
    samples = reid.market1501(root).set_index("name")
    names = np.array(sorted(path.name for path in (folder / "bounding_box_test").glob("*.jpg")))
    gallery = samples[samples["split"] == "gallery"].reindex(names).fillna({"id": -1, "camera": 0})
    random = np.random.default_rng(0)
    for name, query in samples[samples["split"] == "query"].iloc[::85].iterrows():
        stem = folder / "gt_query" / name.split(".")[0]
        good, junk = (
            loadmat(Path(f"{stem}_{k}.mat"))[f"{k}_index"].ravel().astype(int) - 1
            for k in ("good", "junk")
        )
        angles = random.permutation(len(names)) / len(names) + 0.5
        angles[good[::2]] -= 0.45
        angles[junk] -= 0.4
        valid = np.setdiff1d(np.flatnonzero(gallery["id"] != -1), junk)
        expected = average_precision_score(np.isin(valid, good), -angles[valid])
        features = np.stack([np.cos(angles), np.sin(angles)], 1)
        result = retrieval_metrics(
            [[1, 0]], [query["id"]], [query["camera"]], features, gallery["id"], gallery["camera"]
        )
        assert result.mean_ap == pytest.approx(expected, abs=1e-4)
