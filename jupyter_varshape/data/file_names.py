"""What a file's name says that it holds."""

import re

# Formats that cannot be read are here too, so that they are reported and not passed over.
IMAGE_EXTENSION = r"\.(?:jpe?g|jpe|jfif|mpo|a?png|bmp|gif|webp|tiff?|p[bgpn]m|hei[cf]|avif|jxl|jp2)"

_IMAGE = re.compile(IMAGE_EXTENSION + "$", re.IGNORECASE)
_LIST_FILE = re.compile(r"\.(txt|lst|list|csv|tsv)$", re.IGNORECASE)
_TFRECORD = re.compile(r"(\.tfrecords?|\.tfrec|\.records?|-\d+-of-\d+)(\.gz)?$", re.IGNORECASE)


def is_image(name: str) -> bool:
    return bool(_IMAGE.search(name))


def is_list_file(name: str) -> bool:
    return bool(_LIST_FILE.search(name))


def is_tfrecord(name: str) -> bool:
    return bool(_TFRECORD.search(name))
