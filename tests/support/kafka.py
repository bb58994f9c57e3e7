import socket
import socketserver
import threading
from contextlib import closing, suppress

from kafka.errors import KafkaError

from producer.replay import send_to_topic
from tests.support.helpers import wait_for


def send(topic, events, partitions=1):
    send_to_topic(events, topic, partitions, lambda: None)


def flags(topic):
    return "--bootstrap-servers", topic.servers, "--topic", topic.name


def polled_until(source, is_done):
    rows = []
    wait_for(lambda: rows.extend(source.poll(1000, 0.1)) or is_done(rows))
    return rows


def drained(source):
    return polled_until(source, lambda _: source.is_caught_up())


def contents(rows):
    return [row.content for row in rows]


def committed(topic):
    """By the group of the topic's name."""
    with closing(topic.admin()) as admin, suppress(KafkaError):
        return sum(each.offset for each in admin.list_group_offsets(topic.name)[topic.name].values())
    return None


class Forwarder(socketserver.ThreadingTCPServer):
    """As a load balancer does, it accepts a connection even when nothing listens on `target`."""

    daemon_threads = True

    def __init__(self, target, port=0):
        super().__init__(("127.0.0.1", port), None)
        self.target, self.servers = target, f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        try:
            broker = socket.create_connection(("127.0.0.1", self.target))
        except OSError:
            return
        with broker:
            threading.Thread(target=_copy, args=(broker, client), daemon=True).start()
            _copy(client, broker)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _copy(source, target):
    with suppress(OSError):
        while content := source.recv(65536):
            target.sendall(content)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
