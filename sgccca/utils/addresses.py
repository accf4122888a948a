"""The addresses of streams and brokers. They may hold passwords, so no message shows one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit

from sgccca.errors import InputError, note

STREAM_SCHEMES = "rtsp", "rtsps", "http", "https"

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_STREAM = re.compile(r"(rtsps?|https?):[/\\]", re.IGNORECASE)  # a `Path` keeps one of the slashes
# \0 stands for a variable. A port that is no number is a password, which YAML has cut short.
_HARMLESS = re.compile(r"(\w+://)?([^/@:]*(:\0)?@)?(\[.*\]|[^/@:]*)(:[\d\0]+)?([/?][^@]*)?")
_SECRET = re.compile(r"(pas|pw|token|key|secret|auth|sig)\w*=(?!\0)", re.IGNORECASE)


def expanded(written: str, owner: str, schemes: Sequence[str]) -> str:
    """The address with each `${NAME}` taken from the environment. `owner` is for messages.

    A value that stands for a user's name, a password or a parameter is escaped, so it may hold
    anything.
    """

    def value(found: re.Match[str]) -> str:
        if not (own := os.environ.get(found[1])):
            raise InputError(f"{owner} needs the variable {found[1]}", "set it in the environment")
        before, after = written[: found.start()], written[found.end() :]
        is_login = before.endswith("=") or ("://" in before and "@" in after)
        return quote(own, safe=":") if is_login else own.strip()

    address, example = _VARIABLE.sub(value, written), f"{schemes[0]}://USER:PASSWORD@HOST:PORT"
    try:
        parts = urlsplit(address)
        is_sound = parts.scheme in schemes and parts.hostname and parts.port != 0
        # Otherwise a part of a password would be sent to a host that is named as the user.
        is_sound = is_sound and "@" not in (parts.path or parts.query) + parts.fragment
    except ValueError:  # whose text would show a part of the password
        is_sound = False
    if not is_sound:
        raise InputError(
            f"{owner} is not an address that begins with {' or '.join(schemes)}",
            f"write {example}, and in a password write / as %2F, ? as %3F and # as %23",
        )
    return parts.scheme + address[len(parts.scheme) :]


def without_secret(written: str, camera: str) -> str:
    """For a copy of a rig: a variable stands in for an address that holds a password or a token.

    >>> without_secret("rtsp://admin:${PASSWORD}@10.0.0.5/1", "door")
    'rtsp://admin:${PASSWORD}@10.0.0.5/1'
    >>> without_secret("http://10.0.0.5/video?user=admin&pwd=1234", "front door")
    '${FRONT_DOOR_URL}'
    """
    text = _VARIABLE.sub("\0", written)
    if _HARMLESS.fullmatch(text) and not _SECRET.search(text):
        return written
    name = re.sub(r"[^A-Z0-9]", lambda c: "_" if c[0] == " " else f"_{ord(c[0]):X}", camera.upper())
    name = f"{'CAMERA_' * name[0].isdigit()}{name}_URL"
    note(
        f'the stream of camera "{camera}" holds a password, which is not copied; '
        f"for `sgccca live` on the new rig, set {name} to the whole address"
    )
    return f"${{{name}}}"


def refuse_stream(path: str | Path, file: Path | None = None, line: int | None = None) -> None:
    """For a place where only files will do."""
    if _STREAM.match(str(path)):
        raise InputError(
            "a stream's address is given in place of a file",
            "write it as the camera's `stream` in rig.yaml, and follow it with `sgccca live RIG`",
            file,
            line,
        )
