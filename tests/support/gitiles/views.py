"""The endpoints of one repository."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, urlsplit

from . import documents
from .documents import base64_answer, json_answer, lines_answer
from .files import show_path
from .messages import (
    HTML,
    Answer,
    Refusal,
    Request,
    corrupt,
    not_imitated,
    wrong_format,
    wrong_type,
)
from .options import Options
from .patches import patch
from .revisions import Resolver, Selection
from .source import Ref, Source
from .walk import Page, Walk

DEFAULT_PAGE, LARGEST_PAGE = 100, 10_000


@dataclass(frozen=True)
class Call:
    request: Request
    options: Options
    repository: str
    source: Source
    resolver: Resolver
    rest: str  # the path after "+command/"
    as_json: bool
    hidden_ref: str | None

    def flag(self, name: str) -> bool:
        return self.request.query.get(name) in ("", "1")


def show(call: Call) -> Answer:
    chosen = call.resolver.select(call.rest)
    if chosen.is_range:
        return diff(call)
    if re.search(r"[~^]", chosen.name):
        return _redirect(call, chosen)
    if chosen.path is None:
        return _commit(call, chosen.new)
    sha = call.resolver.commit(chosen.new)
    where = {"repo": call.repository, "revision": chosen.name, "path": chosen.path.strip("/")}
    url = f"http://{call.request.headers.get('Host')}{call.request.path.partition('/+')[0]}"
    return show_path(call.source, sha, where, url, call.as_json, call.flag("recursive"))


def _redirect(call: Call, chosen: Selection) -> Answer:
    path = call.request.path.removesuffix(call.rest) + call.rest.replace(chosen.name, chosen.new, 1)
    location = f"{quote(path, safe='/+')}?{urlsplit(call.request.target).query}"
    return Answer(b"", HTML, 302, {"Location": location})


def _commit(call: Call, object_id: str) -> Answer:
    # JSON looks through one tag, and TEXT through none.
    sha = (call.as_json and call.source.tagged(object_id)) or object_id
    if call.source.node(sha) is None:
        raise wrong_type()
    if not call.as_json:
        return base64_answer(call.source.raw(sha))
    document = documents.commit_document(call.source, sha, call.options.time_zone, with_files=True)
    return replace(json_answer(document), with_files=(sha,))


def diff(call: Call) -> Answer:
    chosen = call.resolver.select(call.rest)
    if call.as_json:
        raise wrong_format()
    old = chosen.old and call.resolver.commit(chosen.old)
    path = (chosen.path or "").strip("/")
    return base64_answer(patch(call.source, old, call.resolver.commit(chosen.new), path))


def log(call: Call) -> Answer:
    if call.options.refuse_log:
        raise Refusal(403)
    if not call.rest and "HEAD" not in call.resolver.refs:
        raise corrupt()
    walk = _walk(call)
    if not call.as_json:
        raise wrong_format()
    start = call.request.query.get("s")
    page = call.source.page(walk, start and call.resolver.start(start), _page_size(call))
    answer = _log_answer(call, page, call.flag("name-status"))
    return replace(answer, visited=page.visited, listed=len(page.shas))


def _walk(call: Call) -> Walk:
    if any(name in call.request.query for name in ("topo-order", "author", "committer", "grep")):
        raise not_imitated()
    chosen = call.resolver.select(call.rest or "HEAD")
    return Walk(
        tip=call.resolver.commit(chosen.new),
        exclude=chosen.old and call.resolver.commit(chosen.old),
        path=(chosen.path or "").strip("/"),
        first_parent=call.flag("first-parent"),
        no_merges=call.flag("no-merges"),
        reverse=call.flag("reverse"),
    )


def _page_size(call: Call) -> int:
    text = call.request.query.get("n", "")
    size = int(text) if re.fullmatch(r"-?[0-9]+", text) else DEFAULT_PAGE
    if size <= 0:
        raise Refusal(500)
    return min(size, LARGEST_PAGE)


def _log_answer(call: Call, page: Page, with_files: bool) -> Answer:
    zone, ready, gzip = call.options.time_zone, call.source.prerendered, False
    if ready and ready.zone == zone and page.shas:
        gzip = call.request.accepts_gzip
        body = ready.page(page, with_files, gzip)
    else:
        entries = documents.log_entries(call.source, page.shas, zone, with_files)
        body = documents.log_page(page, entries)
    if with_files:
        return Answer(body, gzipped=gzip, with_files=page.shas, work=len(page.shas))
    return Answer(body, gzipped=gzip, work=len(page.shas) / 16)


def refs(call: Call) -> Answer:
    listed = {name: ref for name, ref in call.resolver.refs.items() if name != call.hidden_ref}
    wanted, folder = f"refs/{call.rest.strip('/')}", ""
    if wanted in listed:
        listed = {wanted: listed[wanted]}
    elif call.rest:
        folder = f"{wanted}/"
        listed = {name: ref for name, ref in listed.items() if name.startswith(folder)}
    if call.as_json:
        return json_answer({name.removeprefix(folder): _ref(ref) for name, ref in listed.items()})
    return lines_answer(line for name, ref in listed.items() for line in _ref_lines(name, ref))


def _ref(ref: Ref) -> dict[str, str]:
    return {key: value for key, value in ref._asdict().items() if value}


def _ref_lines(name: str, ref: Ref) -> list[str]:
    return [f"{ref.value} {name}", *([f"{ref.peeled} {name}^{{}}"] if ref.peeled else [])]
