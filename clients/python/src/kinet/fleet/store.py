"""Where bytes go that are too large for Temporal."""

import base64
import hashlib
import json
import re
import uuid
from contextlib import suppress

import fsspec

from .job import FleetError, Parcel

# Temporal takes 2 MiB in one result, which holds two parcels.
MAX_INLINE_BYTES = 900 << 10
# With a store at hand, the history is kept small.
PREFERRED_INLINE_BYTES = 64 << 10


class Store:
    def __init__(self, url: str | None) -> None:
        self._files = None
        if url is not None:
            try:
                self._files, self._root = fsspec.url_to_fs(url)
                self._files.makedirs(self._root, exist_ok=True)
            except (ImportError, ValueError, OSError) as cause:
                raise FleetError(f"--store cannot be used: {cause}") from cause

    def pack(self, data: bytes, what: str) -> Parcel:
        parcel = Parcel(base64=base64.b64encode(data).decode())
        with suppress(UnicodeDecodeError):
            parcel = Parcel(text=data.decode())
        size = len(json.dumps(parcel.text or parcel.base64))
        if size <= (MAX_INLINE_BYTES if self._files is None else PREFERRED_INLINE_BYTES):
            return parcel
        if self._files is None:
            raise FleetError(
                f"{what} has {len(data):,} bytes, which is too much for Temporal. "
                "Give the workers and `run` the same --store."
            )
        name = hashlib.sha256(data).hexdigest()
        # Moved into place, since another job may be reading the same bytes.
        draft = f"{self._root}/{name}.{uuid.uuid4().hex}"
        self._files.pipe_file(draft, data)
        self._files.mv(draft, f"{self._root}/{name}")
        return Parcel(stored=name)

    def unpack(self, parcel: Parcel, what: str) -> bytes:
        if parcel.stored is None:
            return base64.b64decode(parcel.base64 or "") if parcel.text is None else parcel.text.encode()
        data = b""
        if self._files is not None and re.fullmatch("[0-9a-f]{64}", parcel.stored):
            with suppress(FileNotFoundError):
                data = self._files.cat_file(f"{self._root}/{parcel.stored}")
        if hashlib.sha256(data).hexdigest() != parcel.stored:
            raise FleetError(
                f"{what} is stored as {parcel.stored}, which is missing here or damaged. "
                "Give the workers and `run` the same --store."
            )
        return data
