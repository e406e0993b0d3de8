"""A request's path and query, or a form, as a typed record."""

import re
from collections.abc import Iterable
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request

from worker import limits
from worker.errors import UsageError
from worker.text import as_text, brief

Asked = TypeVar("Asked", bound=Struct)

Repository = Annotated[
    str,
    Meta(max_length=limits.REPOSITORY_CHARACTERS, description="A repository's URL, or its name."),
]
Revision = Annotated[
    str,
    Meta(
        max_length=limits.REVISION_CHARACTERS,
        description="An ID, a short ID, a ref's name or a commit position.",
    ),
]
PageNumber = Annotated[int, Meta(ge=1, le=2**20)]
JobId = Annotated[int, Meta(ge=1, le=limits.LARGEST_ID)]


def of_request(request: Request, shape: type[Asked], *, strict: bool = True) -> Asked:
    """Without `strict`, unknown names are ignored, as a link may gain some on its travels."""
    pairs = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
    return read([*pairs, *request.path_params.items()], shape, strict=strict)


def of_form(body: bytes) -> list[tuple[str, str]]:
    return parse_qsl(as_text(body).read())


def read(pairs: Iterable[tuple[str, str]], shape: type[Asked], *, strict: bool = True) -> Asked:
    """An empty value counts as absent, since that is what a form sends for an empty field."""
    fields = {field.name: field for field in msgspec.structs.fields(shape)}
    given: dict[str, list[str]] = {}
    for name, value in pairs:
        if name not in fields and strict:
            # Not repeated, since it may be a mistyped token.
            known = ", ".join(fields) or "none"
            raise UsageError(f"A parameter is unknown. This route takes: {known}.")
        if "\0" in value:
            raise UsageError("A parameter holds a NUL character. Take it out.")
        if name in fields and value.strip():
            given.setdefault(name, []).append(value.strip())
    for name, field in fields.items():
        if field.required and name not in given:
            raise UsageError(f"The parameter `{name}` is missing. Add ?{name}=.")
    return shape(**{name: _value(fields[name], values) for name, values in given.items()})


def _value(field: msgspec.structs.FieldInfo, values: list[str]) -> object:
    shape = msgspec.inspect.type_info(field.type)
    many = isinstance(getattr(shape, "type", shape), msgspec.inspect.ListType)  # less any Meta
    if len(values) > 1 and not many:
        raise UsageError(f"The parameter `{field.name}` is given twice. Give it once.")
    try:
        return msgspec.convert(values if many else values[0], field.type, strict=False)
    except msgspec.ValidationError as error:
        cause = re.sub(r", got `str`$| \| null", "", brief(str(error)))
        raise UsageError(f"The parameter `{field.name}` is not valid. {cause}.") from None
