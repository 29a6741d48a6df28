from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from kombu import Connection, Queue

from bootstrap_api.server.broker import Transport


@pytest.fixture
def connect(tmp_path):
    return lambda: Connection(transport=Transport, transport_options={"folder": tmp_path})


def send(connect, bodies):
    with connect() as connection:
        for body in bodies:
            connection.Producer().publish(body, routing_key="work")


def receive(connect):
    bodies = []
    with (
        connect() as connection,
        connection.Consumer(Queue("work"), no_ack=True, callbacks=[lambda body, _: bodies.append(body)]),
        suppress(TimeoutError),
    ):
        while True:
            connection.drain_events(timeout=0.01)
    return bodies


def test_messages_arrive_in_order_and_leave_no_file(connect, tmp_path):
    send(connect, range(20))

    assert receive(connect) == list(range(20))
    assert not any((tmp_path / "work").iterdir())


@pytest.mark.parametrize("content", [b"", b'{"body": "MQ', b"\xff\0", b"[]", b"{}", b'{"properties": 1}'])
def test_damaged_message_is_dropped(connect, tmp_path, content):
    send(connect, [1])
    (tmp_path / "work/0.json").write_bytes(content)

    assert receive(connect) == [1]
    assert not any((tmp_path / "work").iterdir())


def test_two_workers_take_each_message_once(connect):
    send(connect, range(200))

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(receive, [connect, connect])

    assert sorted(one + other) == list(range(200))
