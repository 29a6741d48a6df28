"""The storage for snapshots in an S3 bucket. Only Django imports it, at its first use: boto3 is large."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage
from storages.utils import safe_join

from bootstrap_api import limits

_PART_BYTES = 5 * limits.MIB  # the least that S3 takes, and enough for 48 GiB


@contextmanager
def _as_os_error() -> Iterator[None]:
    """A server's own message is not quoted, since it may echo the access key."""
    try:
        yield
    except ClientError as error:
        if (code := str(error.response.get("Error", {}).get("Code"))[:64]) in ("404", "NoSuchKey"):
            raise FileNotFoundError from None
        raise OSError(f"it answered {error.operation_name} with {code!r}") from None
    except BotoCoreError as error:
        raise OSError(str(error).partition(": ")[0].rstrip(".")) from None


class Bucket(S3Storage):  # type: ignore[misc]
    """It holds one part of a file in memory, and fails with an OSError, as a folder does."""

    def __init__(self, **options: Any) -> None:
        client = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 3},
            s3={"addressing_style": "path" if options.get("endpoint_url") else "auto"},
            # Many servers other than Amazon's refuse the newer checksums. Each frame has its own.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        super().__init__(**options, client_config=client)

    def __str__(self) -> str:
        return f"the bucket {self.bucket_name}"

    @cached_property
    def connection(self) -> Any:
        """One for all threads, since each would cost megabytes. Only its client, which is safe, is shared."""
        return super().connection

    def _open(self, name: str, mode: str = "rb") -> "File[bytes]":
        with _as_os_error():
            body = self.bucket.Object(safe_join(self.location, name)).get()["Body"]
        return File(io.BufferedReader(_Download(body)), name)

    @_as_os_error()
    def _save(self, name: str, content: "File[Any]") -> str:
        """All parts pass through one buffer. boto3's own upload would hold several copies of each."""
        target, part = self.bucket.Object(safe_join(self.location, name)), bytearray(_PART_BYTES)
        del part[content.readinto(part) :]
        if len(part) < _PART_BYTES:
            target.put(Body=part)
            return name
        upload, parts = target.initiate_multipart_upload(), list[dict[str, Any]]()
        try:
            while part:
                number = len(parts) + 1
                parts.append({"PartNumber": number, "ETag": upload.Part(number).upload(Body=part)["ETag"]})
                del part[content.readinto(part) :]
            upload.complete(MultipartUpload={"Parts": parts})
        except BaseException:
            with suppress(BotoCoreError, ClientError):
                upload.abort()
            raise
        return name

    @_as_os_error()
    def delete(self, name: str) -> None:
        super().delete(name)

    @_as_os_error()
    def listdir(self, name: str) -> Any:
        return super().listdir(name)

    @_as_os_error()
    def get_modified_time(self, name: str) -> datetime:
        time: datetime = super().get_modified_time(name)
        return time


class _Download(io.RawIOBase):
    def __init__(self, body: Any) -> None:
        self._body = body

    def readable(self) -> bool:
        return True

    @_as_os_error()
    def readinto(self, buffer: Any) -> int:
        data = self._body.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._body.close()
        super().close()
