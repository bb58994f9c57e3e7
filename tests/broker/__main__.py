import argparse
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.broker import Broker, missing_tools

parser = argparse.ArgumentParser(description="Start a throwaway Kafka broker on 127.0.0.1.")
parser.add_argument("--port", type=int, default=9092)
port = parser.parse_args().port
if missing := missing_tools():
    sys.exit(f"Kafka needs Java 17 and Maven; not found: {', '.join(missing)}")
signal.signal(signal.SIGTERM, signal.default_int_handler)
with (
    suppress(KeyboardInterrupt),
    tempfile.TemporaryDirectory() as folder,
    Broker(Path(folder), port) as broker,
):
    print(f"Kafka is listening on {broker.servers}. Ctrl-C stops it and deletes its data.", flush=True)
    broker.process.wait()
