"""The `audio` field of a multipart body, as its bytes arrive. Starlette's parser would spool it first."""

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from otolith.api.schemas import ClassifyQuery
from otolith.errors import OtolithError

AUDIO_FIELD = "audio"
MAX_FIELDS = 64


class AudioField:
    def __init__(self, content_type: str) -> None:
        self.filename = ""
        self._fields: list[str] = []
        self._header_name = self._header_value = self._disposition = b""
        self._pieces: list[bytes] = []
        self._complete = False
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise _malformed("its Content-Type gives no boundary")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header_name,
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_field,
                    "on_part_data": self._on_data,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise _malformed(str(error)) from None

    def feed(self, data: bytes) -> list[bytes]:
        try:
            self._parser.write(data)
        except FormParserError as error:
            raise _malformed(str(error)) from None
        pieces, self._pieces = self._pieces, []
        return pieces

    def finish(self) -> None:
        if not self._complete:
            raise _malformed("it ends before its closing boundary")
        if AUDIO_FIELD not in self._fields:
            raise _malformed(f"it has no field named {AUDIO_FIELD!r}, only {self._fields}")

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = self._header_value
        self._header_name = self._header_value = b""

    def _on_field(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        name = options.get(b"name", b"").decode(errors="replace")
        if name in ClassifyQuery.model_fields:
            raise _malformed(f"{name} belongs in the query string, as in ?{name}=...")
        if name == AUDIO_FIELD:
            if name in self._fields:
                raise _malformed(f"it has two {AUDIO_FIELD!r} fields: send one recording in each request")
            self.filename = options.get(b"filename", b"").decode(errors="replace")
        self._fields.append(name)
        if len(self._fields) > MAX_FIELDS:
            raise _malformed(f"it has more than {MAX_FIELDS} fields")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._fields[-1] == AUDIO_FIELD:
            self._pieces.append(data[start:end])

    def _on_end(self) -> None:
        self._complete = True


def _malformed(reason: str) -> OtolithError:
    return OtolithError(f"the multipart body cannot be used: {reason}", "bad_multipart")
