"""Routes that answer with pages, and the pages for what goes wrong."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from worker.db.connection import OUTAGES, Transaction, describe_outage
from worker.web import bodies, errors, parameters
from worker.web.api.asking import Queue
from worker.web.auth import Access
from worker.web.pages import ask, bisect, choices, commit, file, log, repository, suspects
from worker.web.pages.view import View
from worker.web.parameters import Asked
from worker.web.readers import Readers

Page = Callable[[Request, View], Awaitable[Response]]


class Site:
    def __init__(self, access: Access, readers: Readers) -> None:
        self._access = access
        self._readers = readers

    def questions(self, queuer: Callable[[Request], Queue]) -> list[Route]:
        return [
            self._question("/ask", ask.Asked, ask.page),
            self._question("/bisect", bisect.Asked, bisect.page),
            self._question("/commit/{id}", commit.Asked, commit.page),
            self._question("/file", file.Asked, file.page),
            self._question("/log", log.Asked, log.page),
            self._question("/repository", repository.Asked, repository.page),
            self._question("/suspects", suspects.Asked, suspects.page),
            self.route("/suspects", partial(self._posted_failure, queuer), "POST"),
        ]

    def route(self, path: str, page: Page, method: str = "GET") -> Route:
        return Route(path, partial(self._respond, page), methods=[method])

    async def refusal(self, request: Request, error: Exception) -> Response:
        """JSON, unless a browser has asked for an address that is no page."""
        assert isinstance(error, HTTPException)
        if error.status_code not in (404, 405) or not _is_browser(request):
            return await errors.refusal(request, error)
        errors.logged(request, error)
        cause = "No page has this address. Paste a URL, an ID or some words in the box above."
        return self._view(request).render("refusal.html", error.status_code, cause=cause)

    def _view(self, request: Request) -> View:
        path = request.scope["raw_path"].decode("latin-1").partition("?")[0]
        root = "../" * (path.count("/") - 1) or "./"
        return View(root, path[1:], request.query_params, self._access.permit(request))

    def _question(
        self, path: str, shape: type[Asked], page: Callable[[View, Asked, Transaction], Response]
    ) -> Route:
        async def answer(request: Request, view: View) -> Response:
            asked = parameters.of_request(request, shape, strict=False)
            return await self._answer(page, view, asked)

        return self.route(path, answer)

    async def _posted_failure(
        self, queuer: Callable[[Request], Queue], request: Request, view: View
    ) -> Response:
        pairs = [
            *request.query_params.multi_items(),
            *parameters.of_form(await bodies.read(request)),
        ]
        asked = parameters.read(pairs, suspects.Asked, strict=False)
        if asked.fetch:
            asked.job = await queuer(request)(asked.question())
        return await self._answer(suspects.page, view, asked)

    async def _answer(
        self, page: Callable[[View, Asked, Transaction], Response], view: View, asked: Asked
    ) -> Response:
        await self._readers.catch_up(getattr(asked, "repo", None))
        return await self._readers.ask(partial(choices.or_page, page, view, asked))

    async def _respond(self, page: Page, request: Request) -> Response:
        view = self._view(request)
        try:
            self._access.require_reader(request)
            response = await page(request, view)
        except HTTPException as error:
            if not _is_browser(request):
                raise
            response = view.render(
                "locked.html"
                if (request.method, error.status_code) == ("GET", 401)
                else "refusal.html",
                error.status_code,
                cause=errors.logged(request, error),
            )
            response.headers.update(error.headers or {})
        except tuple(errors.UNANSWERED) as error:
            text = view.query.get("q", "")
            kept = "" if "@" in text else text  # to be corrected, unless it may hold a password
            response = view.render(
                "refusal.html", errors.status_of(error), cause=str(error), q=kept
            )
        except OUTAGES as error:
            if request.method == "POST":
                raise
            response = view.render("outage.html", 503, cause=describe_outage(error))
        self._access.remember(request, response)
        return response


def _is_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")
