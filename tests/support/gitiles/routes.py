"""From a request's path to the view that answers it."""

import re
from collections.abc import Mapping

from . import views
from .index import host_index, repository_index
from .messages import Answer, Refusal, Request, not_imitated
from .options import Options
from .revisions import Resolver
from .source import Source

_COMMAND = re.compile(r"/(.+?)/\+([a-z]*)(?:/(.*))?", re.DOTALL)
_VIEWS = {
    "": views.show,
    "show": views.show,
    "log": views.log,
    "refs": views.refs,
    "diff": views.diff,
}


def route(
    request: Request,
    sources: Mapping[str, Source],
    options: Options,
    clone_base: str,
    hidden_ref: str | None,
) -> Answer:
    path = _inside_context(request, sources, options)
    as_json = _wants_json(request)
    if not (match := _COMMAND.fullmatch(path)):
        name = path.strip("/")
        if source_name := _repository_name(name, sources):
            return repository_index(source_name, clone_base, as_json)
        return host_index(request, dict(sources), name, clone_base, as_json, options.ignores_prefix)
    name, command, rest = match.groups("")
    name = _repository_name(name, sources)
    source = sources.get(name)
    if source is None or command not in _VIEWS:
        raise Refusal(404, "CANNOT_PARSE_GITILES_VIEW")
    resolver = Resolver(source, options.refuse_old_ids)
    call = views.Call(request, options, name, source, resolver, rest, as_json, hidden_ref)
    return _VIEWS[command](call)


def _inside_context(request: Request, sources: Mapping[str, Source], options: Options) -> str:
    anonymous = _below(request.path, options.context_path)
    authenticated = _below(request.path, options.authenticated_path)
    if options.credentials:
        header, value = options.credentials
        if authenticated is None or request.headers.get(header) != value:
            raise Refusal(401)
        return authenticated
    if anonymous is not None:
        # On an open host, /a/b is the repository a/b if there is one.
        name = anonymous.partition("/+")[0].strip("/")
        if authenticated is None or _repository_name(name, sources):
            return anonymous
    if authenticated is None:
        raise Refusal(404)
    return authenticated


def _below(path: str, prefix: str) -> str | None:
    return path[len(prefix) :] if f"{path}/".startswith(f"{prefix}/") else None


def _repository_name(name: str, sources: Mapping[str, Source]) -> str:
    return next((n for n in (name, name.removesuffix(".git")) if n in sources), "")


def _wants_json(request: Request) -> bool:
    wanted = request.query.get("format", "HTML").upper()
    if wanted == "HTML":
        raise not_imitated()
    if wanted not in ("JSON", "TEXT"):
        raise Refusal(400)
    return wanted == "JSON"
