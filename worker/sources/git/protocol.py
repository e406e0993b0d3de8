"""Git's smart HTTP protocol, versions 2 and 0: gitprotocol-v2(5) and gitprotocol-pack(5)."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import httpx2
from msgspec import Struct

from worker import limits
from worker.errors import (
    DeniedError,
    GarbledError,
    HostError,
    NotFoundError,
    PassingError,
    PermanentError,
)
from worker.formats.answers import Body
from worker.formats.values import decode_text
from worker.sources import answers
from worker.sources.client import Call, Client
from worker.targets import authenticated_url, host_of, is_on_gerrit, pages
from worker.text import brief

_ADVERTISEMENT = "/info/refs?service=git-upload-pack"
_VERSION_2 = {"Git-Protocol": "version=2"}
_POST = {
    "Content-Type": "application/x-git-upload-pack-request",
    "Accept": "application/x-git-upload-pack-result",
}
_FLUSH, _DELIMITER = b"0000", b"0001"
_LENGTH = re.compile(rb"[0-9a-fA-F]{4}")
_REF = re.compile(rb"([0-9a-f]{40}) ([^\0\n ]+)(?:.* peeled:([0-9a-f]{40}))?")
_BY_ID = {"allow-any-sha1-in-want", "allow-reachable-sha1-in-want"}
_ASKED_OF_VERSION_0 = (
    *("multi_ack_detailed", "side-band-64k", "ofs-delta", "no-progress", "shallow", "filter"),
)
_NO_SUCH_WANT = re.compile("not our ref|not valid|unadvertised|filter.* not (supported|allowed)")
# What a host may answer once it has moved, or no longer speaks version 2.
_IF_OUT_OF_DATE = (NotFoundError, PermanentError, GarbledError, HostError)


class WantRefusedError(NotFoundError):
    """The host lacks an object that was asked for, or will not give it in that way."""


class WantLackedError(WantRefusedError):
    """It surely lacks it: in version 2, Git itself gives any object that it has."""


class Server(Struct):
    """Where a repository is served, and what its host can do."""

    url: str
    version: int
    capabilities: list[str]

    @property
    def filters(self) -> bool:
        """A clone without blobs is of use only if they can then be had by their IDs."""
        by_id = self.version == 2 or not _BY_ID.isdisjoint(self.capabilities)
        return by_id and "filter" in self.capabilities


class Ref(Struct, gc=False, omit_defaults=True):
    value: str
    peeled: str | None = None


@dataclass(frozen=True)
class Wish:
    """A pack of all that `wants` reach and `haves` do not."""

    wants: Sequence[str]
    haves: Sequence[str] = ()
    shallow: Sequence[str] = ()  # the haves whose parents are not had
    depth: int | None = None
    blobs: bool = True  # else only those that are wanted by ID


class Connection:
    """To one repository. With a `server` that is known already, it spares a request."""

    def __init__(self, client: Client, url: str, server: Server | None = None) -> None:
        self._client, self._url, self._server = client, url, server
        self._host = host_of(url)
        self._asked = False
        self._advertised: dict[str, Ref] | None = None
        self.has_learnt = False  # in this attempt, what the host can do

    @property
    def server(self) -> Server:
        return self._server or self.greet()

    def greet(self, *, wait: bool = False) -> Server:
        """Raises NotFoundError, DeniedError or GarbledError if the host does not serve Git."""
        refusals: list[Exception] = []
        self._asked |= wait
        for url in self._places():
            try:
                return self._read_advertisement(url)
            except (NotFoundError, DeniedError) as error:
                refusals.append(error)
        raise min(refusals, key=lambda error: isinstance(error, NotFoundError))

    def refs(self, prefixes: Sequence[str]) -> dict[str, Ref]:
        """Those whose names start so, letter by letter."""
        if not self.has_learnt:
            # A redirect, or a sign-in, may lead elsewhere by now.
            known, first = self._server, self._places()[0]
            if known and known.version == 2 and known.url.removesuffix(".git") == first:
                with suppress(*_IF_OUT_OF_DATE):
                    return self._list(prefixes)
            self.greet()
        return self._list(prefixes)

    def fetch(self, wish: Wish, write: Callable[[bytes], object]) -> None:
        """Hands the pack to `write` as it comes, and empty bytes while the host works on it."""

        def read(response: httpx2.Response) -> Body:
            for packet in _packets(self._client.stream(response)):
                if packet is not None and packet[:1] == b"\1":
                    write(packet[1:])
                elif packet is not None:
                    self._raise_if_error(packet)
            return Body(b"", gzipped=False)

        self._asked = True  # so it waits for its turn, or the work on the clone is done twice
        try:
            self._post(_fetch_request(self.server, wish), Call(read=read))
        except (NotFoundError, PermanentError):  # what is known of the host may be out of date
            known = self.server
            if self.has_learnt or self.greet() == known:
                raise
            self.fetch(wish, write)

    def _list(self, prefixes: Sequence[str]) -> dict[str, Ref]:
        listed = self._advertised
        if listed is None:
            arguments = ["peel", *(f"ref-prefix {prefix}" for prefix in prefixes)]
            listed = _refs(self._lines(self._post(_command("ls-refs", arguments), Call())))
        return {name: ref for name, ref in listed.items() if name.startswith(tuple(prefixes))}

    def _places(self) -> list[str]:
        """Gerrit serves Git beside its plugins, and below /a/ to those who sign in."""
        urls = [self._url]
        prefixed = authenticated_url(self._url)
        if self._client.has_secrets(prefixed) and not pages.is_forge(self._url):
            urls.insert(0, prefixed)
        if is_on_gerrit(self._url):
            return [url.replace("/plugins/gitiles/", "/", 1) for url in urls]
        # A repository's canonical URL has lost any `.git`, which some servers insist on.
        return [*urls, f"{self._url}.git"]

    def _read_advertisement(self, url: str) -> Server:
        def read(response: httpx2.Response) -> Body:
            nonlocal url
            url = str(response.url.copy_with(query=None)).removesuffix("/info/refs")
            return answers.read_body(response, limits.BODY_BYTES)

        body = self._send(url + _ADVERTISEMENT, Call(headers=_VERSION_2, read=read))
        if not re.match(rb"[0-9a-f]{4}(# service=git-upload-pack|version 2|ERR )", body.head(32)):
            raise GarbledError(f"{self._host} does not speak Git's smart HTTP protocol there.")
        lines = self._lines(body)
        lines = [line for line in lines if not line.startswith((b"# service=", b"version 1"))]
        if lines[:1] == [b"version 2"]:
            version, self._advertised = 2, None
            said = b" ".join(lines).replace(b"fetch=", b"")
        else:
            version, self._advertised = 0, _refs(lines)
            said = b"".join(lines[:1]).partition(b"\0")[2]
        capabilities = decode_text(said).split()[:200]
        if "object-format=sha256" in capabilities:
            raise PermanentError(f"{self._url} has SHA-256 IDs. Only SHA-1 ones can be stored.")
        self._server, self.has_learnt = Server(url, version, capabilities), True
        return self._server

    def _post(self, content: bytes, call: Call) -> Body:
        call.headers = _POST | (_VERSION_2 if self.server.version == 2 else {})
        call.content = content
        return self._send(f"{self.server.url}/git-upload-pack", call)

    def _send(self, url: str, call: Call) -> Body:
        wait, self._asked = self._asked, True
        call.within_rules_of = self._url
        # GitHub serves its protocol only to agents whose names start so.
        call.headers = {**call.headers, "User-Agent": f"git/{self._client.agent}"}
        try:
            return self._client.send(url, call, wait=wait)
        except NotFoundError as error:
            if isinstance(error, WantRefusedError):
                raise
            raise NotFoundError(
                f"{self._host} answered 404: it serves no such repository by Git. "
                "Check the URL; a private one needs credentials.",
                answers.UNKNOWN_REPOSITORY[-1],
            ) from None

    def _lines(self, body: Body) -> list[bytes]:
        packets = list(_packets([body.read()]))
        for packet in filter(None, packets):
            self._raise_if_error(packet)
        if packets[-1:] != [None]:  # else a list that was cut short would delete refs
            raise _cut_off()
        return [packet.removesuffix(b"\n") for packet in packets if packet]

    def _raise_if_error(self, packet: bytes) -> None:
        if packet.startswith((b"ERR ", b"\3")):
            said = brief(decode_text(packet.removeprefix(b"ERR ").strip(b"\3\n. ")[:300]))
            if _NO_SUCH_WANT.search(said):
                lacks = "not our ref" in said and self._server and self._server.version == 2
                refusal = WantLackedError if lacks else WantRefusedError
                raise refusal(f"{self._host} said: {said}.", answers.NO_SUCH_OBJECT)
            raise PassingError(f"{self._host} said: {said}. Try again when the host is well.")


def _fetch_request(server: Server, wish: Wish) -> bytes:
    wants = [f"want {id_}" for id_ in wish.wants]
    limits_ = [f"shallow {id_}" for id_ in wish.shallow]
    limits_ += [f"deepen {wish.depth}"] if wish.depth else []
    limits_ += ["filter blob:none"] if server.filters and not wish.blobs else []
    haves = [*(f"have {id_}" for id_ in wish.haves), "done"]
    # Not `thin-pack`, whose deltas may be against blobs that were left out.
    if server.version == 2:
        return _command("fetch", ["ofs-delta", "no-progress", *wants, *limits_, *haves])
    asked = [name for name in _ASKED_OF_VERSION_0 if name in server.capabilities]
    wants[0] = " ".join([wants[0], *asked])
    return _framed([*wants, *limits_]) + _FLUSH + _framed(haves)


def _command(name: str, arguments: Iterable[str]) -> bytes:
    return _framed([f"command={name}"]) + _DELIMITER + _framed(arguments) + _FLUSH


def _framed(lines: Iterable[str]) -> bytes:
    return b"".join(b"%04x%b\n" % (len(line) + 5, line) for line in map(str.encode, lines))


def _packets(chunks: Iterable[bytes]) -> Iterator[bytes | None]:
    """None stands for a flush or a delimiter."""
    data = b""
    for chunk in chunks:
        data, start = data + chunk, 0
        while len(data) - start >= 4:
            if not _LENGTH.match(data, start):
                raise _cut_off()
            length = int(data[start : start + 4], 16)
            if start + length > len(data):
                break
            yield data[start + 4 : start + length] if length >= 4 else None
            start += max(length, 4)
        data = data[start:]
    if data:
        raise _cut_off()


def _refs(lines: Iterable[bytes]) -> dict[str, Ref]:
    refs: dict[str, Ref] = {}
    for line in lines:
        if line.startswith(b"shallow "):
            raise PermanentError("The host has only a shallow clone. Give the URL of a whole one.")
        if not (match := _REF.match(line)):
            raise _cut_off()
        id_, name = match[1].decode(), decode_text(match[2])
        if not name.endswith("^{}"):
            refs[name] = Ref(id_, match[3].decode() if match[3] else None)
            continue
        with suppress(KeyError):  # an empty repository lists `capabilities^{}`
            refs[name.removesuffix("^{}")].peeled = id_
    return refs


def _cut_off() -> GarbledError:
    return GarbledError("The host's answer is cut off, or is not in Git's protocol. Try again.")
