"""Git's own protocol, served by the real `git http-backend`."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import replace
from tempfile import TemporaryFile

from .messages import Answer, Refusal, Request
from .options import Options
from .source import Source

_ENDPOINT = re.compile(r"/(.+?)(?:\.git)?(/info/refs|/git-upload-pack)")


def is_for_git(request: Request) -> bool:
    return _ENDPOINT.fullmatch(request.path) is not None


def answer(request: Request, sources: Mapping[str, Source], options: Options) -> Answer:
    """Below the server's own path, which on Gerrit is not the plugin's."""
    root = options.context_path.partition("/plugins/")[0]
    name, endpoint = _ENDPOINT.fullmatch(request.path).groups()
    if not (options.serves_git and f"/{name}".startswith(f"{root}/")):
        raise Refusal(404)
    name = name[len(root) :]
    if options.credentials:
        header, value = options.credentials
        if request.headers.get(header) != value:
            raise Refusal(401)
    if options.serves_gitiles and name not in sources:
        name = name.removeprefix("a/")
    if not (path := getattr(sources.get(name), "path", None)):
        raise Refusal(404)
    if options.git_version == 0 and not options.git_by_id:
        _refuse_unadvertised(request, sources[name])
    settings = {"allowFilter": options.git_filters, "allowAnySHA1InWant": options.git_by_id}
    environment = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_PROJECT_ROOT": str(path.parent),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", "") if options.git_version else "",
        "PATH_INFO": f"/{path.name}{endpoint}",
        "QUERY_STRING": request.target.partition("?")[2],
        "REQUEST_METHOD": "POST" if request.body else "GET",
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
    }
    command = ["git", *(f for k, v in settings.items() for f in ("-c", f"uploadpack.{k}={v}"))]
    with TemporaryFile() as given:
        given.write(request.body)
        given.seek(0)
        process = subprocess.Popen(
            [*command, "http-backend"],
            env=environment,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    lines = iter(lambda: process.stdout.readline().decode().strip(), "")
    headers = dict(line.split(": ", 1) for line in lines)
    found = Answer(b"", headers.get("Content-Type", ""), int(headers.get("Status", "200")[:3]))
    if options.git_streams:
        return replace(found, stream=_output(process))
    return replace(found, body=b"".join(_output(process)))


def _output(process: subprocess.Popen) -> Iterator[bytes]:
    with process:
        yield from iter(lambda: process.stdout.read1(1 << 20), b"")


def _refuse_unadvertised(request: Request, source: Source) -> None:
    """As JGit does. Over HTTP, Git itself gives any commit that a ref reaches."""
    tips = {ref.value for ref in source.refs().values()}
    for id_ in re.findall(r"want (\w{40})", request.body.decode("latin-1")):
        if id_ not in tips:
            refusal = Refusal(200)
            line = f"ERR want {id_} not valid".encode()
            refusal.answer = Answer(b"%04x%b" % (len(line) + 4, line))
            raise refusal


def fetches(host) -> list[Request]:
    """The requests that asked for a pack."""
    return [request for request in host.requests if b"want " in request.body]
