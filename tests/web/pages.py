"""Reading the pages without a browser."""

from urllib.parse import urldefrag, urlencode, urljoin

from tests.web.client import BEARER
from tests.web.programs import document, text_of


def visit(site, path, /, **query):
    """The status and the page at which an address ends."""
    path += f"?{urlencode(query, doseq=True)}" * bool(query)
    while (answer := site.server.get(path)).status == 303:
        path = urldefrag(urljoin(path, answer.headers["Location"])).url
    page = document(answer.text)
    page.set("address", path)
    return answer.status, page


def ask(site, text):
    return visit(site, "/ask", q=text)


def click(site, page, words, within=None):
    """The page behind the first link that reads so."""
    links = (part(page, within) if within else page).iter("a")
    target = next(link.get("href") for link in links if text_of(link) == words)
    return visit(site, urldefrag(urljoin(page.get("address"), target)).url)[1]


def press(site, page, within):
    """Presses the button that fetches, waits for its job, and gives the address that follows."""
    form = part(page, within).find(".//form[@method='post']")
    fields = urlencode({field.get("name"): field.get("value") for field in form.iter("input")})
    answer = site.server.post("/queue", fields, BEARER | {"Sec-Fetch-Site": "same-origin"})
    assert answer.status == 303, answer.text
    site.cluster.wait_until_idle()
    return urljoin("/queue", answer.headers["Location"])


def part(page, id_):
    return page.find(f".//*[@id='{id_}']")


def items(page, id_):
    return [text_of(item) for item in part(page, id_).iter("li")]


def listed(page, id_):
    """The IDs that start its rows."""
    return [item[:10] for item in items(page, id_)]


def short(shas):
    return [sha[:10] for sha in (shas.split() if isinstance(shas, str) else shas)]
