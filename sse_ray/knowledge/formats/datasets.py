"""The public data sets that are known by name."""

from pathlib import Path
from typing import NamedTuple

from sse_ray.errors import InputError
from sse_ray.storage import cache_dir


class Download(NamedTuple):
    file: str
    url: str
    checksum: str

    @property
    def path(self) -> Path:
        return cache_dir() / "downloads" / self.file


class DataSet(NamedTuple):
    credit: str
    downloads: tuple[Download, ...]
    """The first is the file that the name stands for."""


DATAVERSE = "https://dataverse.harvard.edu/api/access/datafile"
BIOHOPR = "https://huggingface.co/datasets/knowlab-research/BioHopR/resolve/08f06692c3900347e7405ba55ff6a6d330f55ddb"
EDGES = Download("primekg-edges.csv", f"{DATAVERSE}/6180616", "md5:5d4d211a22e88544b78fde2735e797bc")
# Dataverse rewrites tables that it serves, and publishes the checksum of the upload.
NODES = Download("primekg-nodes.csv", f"{DATAVERSE}/6180617?format=original", "md5:7f9ab4109c54049e819ecd14e15a6038")
QUESTIONS = Download(
    "BioHopR.json", f"{BIOHOPR}/BioHopR.json", "sha256:1adda2f23d305c394537e7b56d3e972b2d8f4141ae716ede54e0d08876eb527d"
)
DATA_SETS = {
    "primekg": DataSet("PrimeKG, by Chandak, Huang and Zitnik (CC0; its sources have their own terms)", (EDGES, NODES)),
    "biohopr": DataSet("BioHopR, by Kim, Abdulle and Wu", (QUESTIONS,)),
}


def locate(source: str) -> Path:
    """The file that `source` means: a known data set, fetched on first use, or a path."""
    if source not in DATA_SETS:
        return Path(source)
    for download in DATA_SETS[source].downloads:
        if not download.path.exists():
            _fetch(download, download.path)
    return DATA_SETS[source].downloads[0].path


def is_downloaded(name: str) -> bool:
    return all(download.path.exists() for download in DATA_SETS[name].downloads)


def _fetch(download: Download, file: Path) -> None:
    import pooch
    from filelock import FileLock

    # Dataverse is reported to refuse Python's default User-Agent.
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 20, headers={"User-Agent": "sse-ray"})
    try:
        # A node's workers all start at once. Those that wait find the file there.
        with FileLock(f"{file.parent}.lock"):
            pooch.retrieve(download.url, download.checksum, file.name, file.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        raise InputError(f"{download.file} could not be downloaded from {download.url}: {error}") from None
