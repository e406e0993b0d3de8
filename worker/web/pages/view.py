"""What every page shares: templates, links that hold below a proxy's path, and headers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup, escape
from starlette.datastructures import QueryParams
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from worker.hints import hint, program
from worker.ledger.job import OPEN_STATES
from worker.targets import host_of, is_full_id, pages, project_name
from worker.text import count, printable, span
from worker.versions import short_name
from worker.web.auth import Permit

REFRESH_SECONDS = 5

# Should markup ever slip through the escaping, the browser will neither run nor fetch anything.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    # A page's URL may hold the token. With no-referrer, its own forms would name no origin.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_LINKED = re.compile(r"(https?://[!#-&(-;=?-\[\]-~]*[\w/])|\b([0-9a-f]{40})\b", re.ASCII)


def address(page: str, /, **parameters: object) -> str:
    """From the site's root. What is absent, false or empty is left out."""
    given = {name: 1 if value is True else value for name, value in parameters.items() if value}
    query = urlencode(given, doseq=True, safe=":/", quote_via=quote)
    return f"{page}?{query}" if query else page


@dataclass(frozen=True)
class View:
    root: str  # from this page to the site's root
    route: str  # from there to this page
    query: QueryParams
    permit: Permit

    def link(self, page: str, /, **parameters: object) -> str:
        return self.root + address(page, **parameters)

    def commit(self, sha: str, repository: str | None = None) -> str:
        return self.link(f"commit/{sha}", repo=repository)

    def linked(self, message: str) -> Markup:
        """A message in which each URL and full ID leads to just what it says."""
        text = printable(message.replace("\r\n", "\n").strip("\n"), keep="\n\t")
        parts, end = [], 0
        for found in _LINKED.finditer(text):
            target = found[1] or self.link("ask", q=found[2])
            parts += [escape(text[end : found.start()]), _LINK.format(target, found[0])]
            end = found.end()
        return Markup().join([*parts, text[end:]])

    def render(self, template: str, status: int = 200, **context: object) -> Response:
        page = _templates.get_template(template).render({"q": "", **context}, view=self)
        return HTMLResponse(page, status, HEADERS)

    def text(self, lines: Iterable[str]) -> Response:
        return PlainTextResponse("".join(f"{line}\n" for line in lines), 200, HEADERS)

    def redirect(self, to: str) -> Response:
        return RedirectResponse(self.root + to, 303, HEADERS)


_LINK = Markup('<a href="{}">{}</a>')


def _on_host(*place: Any) -> Markup:
    """Takes the arguments of `pages.link`."""
    page = pages.link(*place)
    return _LINK.format(page.url, f"on {page.site}") if page else Markup()


def _as_text(value: object) -> object:
    """Escaping stops markup, but not the characters that turn the text around them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("worker.web"),
    autoescape=True,
    auto_reload=False,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "count": count,
    "day": lambda time: (time or "").partition("T")[0],
    "hint": hint,
    "host": host_of,
    "local_time": lambda person: person.shown_time() or "time unknown",
    "name": project_name,
    "number": "{:,}".format,
    "percent": "{:.2f}%".format,
    "ref": short_name,
    "revision": lambda name: name[:10] if is_full_id(name) else short_name(name),
    "span": span,
    "verbatim": escape,  # keeps line ends, and all else that a form must send back as it came
}
_templates.globals |= {
    "on_host": _on_host,
    "open_states": OPEN_STATES,
    "program": program,
    "refresh_seconds": REFRESH_SECONDS,
}
