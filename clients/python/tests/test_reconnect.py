"""A connection to `kinet serve` that keeps breaking."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from support import DIRECT, FOREVER, serving

import kinet
from kinet.testing import ScriptedModel, call


class Proxy(socketserver.ThreadingTCPServer):
    """Cuts each event stream after a few kilobytes, and loses the answer to every other op."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.options: dict[str, Any] = {}
        self.upstream_port = self.streams = self.ops = 0
        self.is_down = False


class Relay(socketserver.BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        head, budget = self.request.recv(65536), 1 << 30
        if b"/events" in head:
            self.server.streams += 1
            budget = 6000
        elif b"/ops" in head:
            self.server.ops += 1
            budget *= 1 - self.server.ops % 2
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream, suppress(OSError):
            upstream.sendall(head)
            while not self.server.is_down:
                for source in select.select([self.request, upstream], [], [], 0.05)[0]:
                    data = source.recv(65536)
                    if source is upstream:
                        self.request.sendall(data[:budget])
                        budget -= len(data)
                    else:
                        upstream.sendall(data)
                    if not data or budget < 0:
                        return


@pytest.fixture
def proxy(model: ScriptedModel, project: Path) -> Iterator[Proxy]:
    with Proxy() as proxy:
        host = f"127.0.0.1:{proxy.server_address[1]}"
        with serving(model.env, "--allow-host", host) as options:
            proxy.upstream_port = int(options["server"].rpartition(":")[2])
            proxy.options = {**options, **DIRECT, "server": f"http://{host}"}
            threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
            yield proxy
            proxy.shutdown()


def test_a_turn_goes_on_with_no_gap_and_no_repeat(model: ScriptedModel, proxy: Proxy) -> None:
    charges = []

    @kinet.tool(needs_approval=True)
    def charge() -> str:
        charges.append(1)
        return "RECEIPT"

    words = " ".join(map(str, range(200)))
    model.reply(words, call("charge")).reply(words)
    with kinet.Session(tools=[charge], on_approval=lambda _: True, **proxy.options) as session:
        seen = list(session.turn("PAY-NOW"))
    assert [event.seq for event in seen] == list(range(1, len(seen) + 1))
    assert "".join(event.text for event in seen if event.type == "text_delta") == words * 2
    assert (charges, model.received().count("PAY-NOW"), model.received().count("RECEIPT")) == ([1], 1, 1)
    assert proxy.streams > 5 and proxy.ops > 3


def test_a_server_that_stays_away_is_an_error(model: ScriptedModel, proxy: Proxy) -> None:
    model.reply("Begun.", FOREVER)
    with kinet.Session(reconnect_timeout=0.3, **proxy.options) as session:
        turn = session.turn("Wait.")
        next(event for event in turn if event.type == "text_delta")
        proxy.is_down = True
        with pytest.raises(kinet.NetworkError, match="kinet serve"):
            turn.result()


def test_a_wrong_token_or_address_is_named(proxy: Proxy) -> None:
    for wrong, error in [
        ({"token": "wrong"}, kinet.AuthError),
        ({"token": None}, kinet.InvalidRequestError),
        ({"server": "localhost:4747"}, kinet.InvalidRequestError),
        ({"env": {}}, kinet.InvalidRequestError),
    ]:
        with pytest.raises(error, match="token|server"):
            kinet.Session(**{**proxy.options, **wrong})  # type: ignore[dict-item]
