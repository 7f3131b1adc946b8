"""What a file's name says that it holds. Its content decides how it is read."""

import re

# Formats that cannot be read are here too, so that they are reported and not passed over.
IMAGE_EXTENSION = (
    r"\.(?:jpe?g|jpe|jfif|mpo|a?png|bmp|gif|webp|tiff?|btf|tf8|svs|lsm|p[bgpnf]m|hei[cf]|avif|jxl|jp2)"
)
AUDIO_EXTENSION = r"\.(?:wave?|flac|og[ga]|opus|mp3|aiff?|aifc|au|caf|w64|rf64|sph|m4a|aac|wma)"
ARRAY_EXTENSION = r"\.(?:npy|zarr)"
SAMPLE_EXTENSION = f"(?:{IMAGE_EXTENSION}|{AUDIO_EXTENSION}|{ARRAY_EXTENSION})"

_LIST_EXTENSION = r"\.(?:txt|lst|list|csv|tsv)"
_TFRECORD_ENDING = r"(?:\.tfrecords?|\.tfrec|\.records?|-\d+-of-\d+)(?:\.gz)?"
# OME-Zarr puts the images of a store, and their levels, in folders below it.
_IN_ZARR = re.compile(r"\.zarr(?:[/\\][^.]*)?$", re.IGNORECASE)


def ends_in(ending: str, name: str) -> bool:
    return bool(re.search(ending + "$", name, re.IGNORECASE))


def is_sample(name: str) -> bool:
    return ends_in(SAMPLE_EXTENSION, name)


def is_zarr(path: str) -> bool:
    return bool(_IN_ZARR.search(path))


def is_list_file(name: str) -> bool:
    return ends_in(_LIST_EXTENSION, name)


def is_tfrecord(name: str) -> bool:
    return ends_in(_TFRECORD_ENDING, name)
