"""Downloads at pinned revisions: PACS, Office-Home and torchvision's ImageNet weights."""

import shutil
from pathlib import Path

from filelock import FileLock

from freqdg_core.data.catalogue import PACS, Shelf, find
from freqdg_core.errors import FreqdgError, unknown
from freqdg_core.files import file_digest, write_bytes

HUB = "https://huggingface.co/datasets/flwrlabs"
PACS_URL = f"{HUB}/pacs/resolve/394113073258ead631f617d2e13bb377c0715c4b/data"
OFFICE_URL = f"{HUB}/office-home/resolve/d430d44779e929b335be368ab3456484e5de36bb/data"
PARQUETS: dict[str, dict[str, str | None]] = {
    "pacs": {
        f"{PACS_URL}/train-00000-of-00001.parquet": (
            "4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5"
        )
    },
    # We have no checksums for these. The revision is pinned and the reader checks the counts.
    "office-home": {f"{OFFICE_URL}/train-0000{i}-of-00003.parquet": None for i in range(3)},
}
LISTS_URL = (
    "https://raw.githubusercontent.com/DeLightCMU/RSC/bf6d280c5d74910f009ea8963c59167252659666"
    "/Domain_Generalization/data/correct_txt_lists"
)
LISTS = {
    "photo": "94bf87cf84141c9a3b7a5748fd88f910127c73bb471546d585dd9a21be6762f0",
    "art_painting": "107df27227941f75cbc871a8db483d9f550d537c925aaaca8cd18eb9cc79c500",
    "cartoon": "a3e6ad7b3906fda800f7b2f3c34cf9f5702ddc40375ab99cc7a181d14c5330af",
    "sketch": "eca14c0838824751024868e0e6ecc7380ad0f77dc327ecd3a1f948bdebf92509",
}
WEIGHTS = {  # depth: (revision, SHA-256)
    18: (
        "bbd144b3e5565108aad885f145491d11bc6ce807",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
    50: (
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
}


def list_name(domain: str) -> str:
    return f"{domain}_crossval_kfold.txt"


def pacs_lists(root: Path) -> Path | None:
    """The folder of PACS's validation lists: in the copy, or downloaded beside it."""
    names = [list_name(domain) for domain in PACS]
    beside = root.parent / "pacs-splits"
    return find(root, *names, depth=2) or (find(beside, *names) if beside.is_dir() else None)


def download(name: str, data: Path) -> None:
    """Get whatever is missing of a data set. A copy that is already there is left alone."""
    if name not in PARQUETS:
        raise unknown("download", name, PARQUETS)
    shelf, staging = Shelf(data), data / ".downloads" / name
    root = shelf.locate(name)
    if root and (name != "pacs" or pacs_lists(root)):
        return
    staging.mkdir(parents=True, exist_ok=True)
    with FileLock(staging.with_suffix(".lock")):
        if shelf.locate(name) is None:
            mend = f"or put your own copy in {data / name}"
            files = [fetch(url, sha, staging, mend) for url, sha in PARQUETS[name].items()]
            shutil.rmtree(staging / "pictures", ignore_errors=True)
            unpack(files, staging / "pictures")
            shutil.rmtree(data / name, ignore_errors=True)  # it holds clutter at most
            (staging / "pictures").replace(data / name)
            shutil.rmtree(staging)
        if name == "pacs" and not pacs_lists(root or data / name):
            lists = data / "pacs-splits"
            mend = f"or put PACS's four *_crossval_kfold.txt lists in {lists}"
            for domain, sha in LISTS.items():
                fetch(f"{LISTS_URL}/{list_name(domain)}", sha, lists, mend)


def fetch(url: str, sha256: str | None, folder: Path, mend: str) -> Path:
    import pooch

    pooch.get_logger().setLevel("ERROR")
    try:
        return Path(pooch.retrieve(url, sha256, url.rpartition("/")[2], folder, progressbar=True))
    except OSError as error:  # which includes every error of `requests`
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise FreqdgError(f"Could not download {url} ({cause}). Try again, {mend}.") from error
    except ValueError as error:
        raise FreqdgError(
            f"{url} arrived with the wrong checksum and was discarded. Try again, {mend}."
        ) from error


def unpack(files: list[Path], out: Path) -> None:
    """Hugging Face parquet files -> <domain>/<class>/<picture>, with the bytes unchanged."""
    import json

    import pyarrow.parquet

    number = 0
    for file in files:
        table = pyarrow.parquet.ParquetFile(file)
        info = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]
        classes = info["features"]["label"]["names"]
        for batch in table.iter_batches(64):
            for row in batch.to_pylist():
                number += 1
                name = row["image"]["path"] or f"{number:05}.jpg"
                parts = (Path(part).name for part in (row["domain"], classes[row["label"]], name))
                write_bytes(out.joinpath(*parts), row["image"]["bytes"])


def imagenet_weights(depth: int) -> Path:
    """torchvision's original weights, which both papers' baselines start from."""
    from huggingface_hub import hf_hub_download

    repository, (revision, sha256) = f"timm/resnet{depth}.tv_in1k", WEIGHTS[depth]
    try:
        path = Path(hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # the hub's client has no common base class for its errors
        raise FreqdgError(
            f"Could not download {repository} from huggingface.co ({type(error).__name__}). "
            "Try again, or copy a Hugging Face cache that holds it and point HF_HOME there."
        ) from error
    if file_digest(path) != sha256:
        raise FreqdgError(f"{path.resolve()} has the wrong checksum. Delete it and try again.")
    return path
