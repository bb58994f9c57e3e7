"""Errors that a user can act on. The command line prints their message without a traceback."""

REJECTION_CODES = (
    "bad_utf8",
    "bad_json",
    "bad_field",
    "bad_tag",
    "bad_label",
    "tag_count",
    "span_range",
    "span_overlap",
    "empty_text",
    "no_labels",
    "too_large",
    "too_many_labels",
    "too_many_pins",
    "ambiguous",
)


class SlotstreamError(Exception):
    """The message says what is wrong, where, and what to do next."""


class NoModel(SlotstreamError):
    """The state folder has published no checkpoint yet."""


class Damaged(SlotstreamError):
    """A checkpoint is missing, or is not what was written."""


class BadEvent(SlotstreamError):
    """An event that cannot be learned. `code` is one of REJECTION_CODES."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return BadEvent, (self.code, str(self))
