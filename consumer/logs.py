"""The daemon's log, on standard error. It never holds the text of an utterance."""

import json
import logging
from datetime import UTC, datetime

from consumer.store.history import Entry
from slotstream.cli.output import points, printable

log = logging.getLogger("consumer")


class _Readable(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname}: "
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level}{printable(record.message)}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "decision", {}))


def start_logging(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Readable())
    log.addHandler(handler)
    logging.getLogger("uvicorn").addHandler(handler)
    log.setLevel(logging.INFO)


def log_decision(entry: Entry) -> None:
    log.log(
        logging.WARNING if entry.is_refusal or entry.error else logging.INFO,
        f"{entry.kind:<11} v{entry.version} examples={entry.examples} f1={points(entry.f1)} "
        f"reference={points(entry.reference_f1)} live={points(entry.live_f1)} "
        f"intents={points(entry.intent_accuracy)} {entry.seconds:.2f}s: "
        f"{entry.explanation}",
        extra={"decision": entry.to_dict()},
    )


def log_address(address: str) -> None:
    log.info("Listening on %s", address)
