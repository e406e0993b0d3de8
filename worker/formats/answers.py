"""An answer as it came from a host, and inflating it within a limit."""

import re

from isal import isal_zlib as zlib  # three times as fast as the standard one

from worker import limits
from worker.errors import ContentTooLargeError, GarbledError, TooLargeError
from worker.records import Record

_GZIP = zlib.MAX_WBITS | 16
_GZIP_OVERHEAD = 64 * 1024  # ample; zlib copies the input that it leaves unread
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{64}")


class Body(Record):
    """An answer, compressed as it came."""

    data: bytes
    gzipped: bool
    limit: int = limits.BODY_BYTES

    def head(self, size: int) -> bytes:
        return Body(self.data[: size + _GZIP_OVERHEAD], self.gzipped)._inflate(size)[0]

    def read(self) -> bytes:
        data, whole = self._inflate(self.limit + 1)
        if len(data) > self.limit:
            raise self.too_large()
        if not whole:
            raise GarbledError("The compressed answer is cut off. Try again.")
        return data

    def too_large(self) -> TooLargeError:
        """Files and patches come in base64. Anything else may be a proxy's page, and may pass."""
        return too_large(self.limit, bool(_BASE64.match(self.head(64))))

    def _inflate(self, most: int) -> tuple[bytes, bool]:
        if not self.gzipped:
            return self.data[:most], True
        inflater = zlib.decompressobj(_GZIP)
        try:
            return inflater.decompress(self.data, most), inflater.eof
        except zlib.error:  # type: ignore[misc]  # its stubs declare an instance
            raise GarbledError("The answer says it is gzip, but is not. Try again.") from None


def too_large(limit: int, is_content: bool) -> TooLargeError:
    return (ContentTooLargeError if is_content else TooLargeError)(
        f"The answer is larger than the limit of {limit // limits.MIB} MiB. "
        "Check that the URL names what you meant; docs/reference/limits.md lists the limits."
    )


def compressed(data: bytes) -> Body:
    return Body(zlib.compress(data, 1, _GZIP), gzipped=True)
