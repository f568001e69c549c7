"""Runs in a guest, and plays one end of a recorded probe. Prints each message that it receives.

replay.py call HOST    sends the requests of the conversation on standard input to a responder
replay.py answer PORT  answers one caller as the conversation does
replay.py relay PORT   passes one caller on to this host's responder, to make such a conversation
"""

import json
import socket
import struct
import sys

HEADER = struct.Struct(">8sI")
MAGIC = b"RDMACTL\x01"
RESPONDER_PORT = 18514


def send(link: socket.socket, body: str) -> None:
    link.sendall(HEADER.pack(MAGIC, len(body.encode())) + body.encode())


def receive(link: socket.socket) -> str:
    """Empty once the other end has closed."""
    header = link.recv(HEADER.size, socket.MSG_WAITALL)
    if not header:
        return ""
    magic, size = HEADER.unpack(header)
    assert magic == MAGIC, header
    body = link.recv(size, socket.MSG_WAITALL).decode()
    print(body, flush=True)
    return body


def relay(port: int) -> None:
    with socket.create_server(("", port)).accept()[0] as caller:
        with socket.create_connection((caller.getsockname()[0], RESPONDER_PORT)) as responder:
            while request := receive(caller):
                send(responder, request)
                send(caller, receive(responder))


def play(role: str, where: str) -> None:
    lines = [line[2:] for line in sys.stdin.read().splitlines()]
    requests, answers = lines[::2], lines[1::2]
    if role == "call":
        with socket.create_connection((where, RESPONDER_PORT)) as link:
            for request in requests:
                send(link, request)
                receive(link)
    else:
        by_verb = {json.loads(request)["verb"]: answer for request, answer in zip(requests, answers)}
        with socket.create_server(("", int(where))).accept()[0] as link:
            while request := receive(link):
                send(link, by_verb[json.loads(request)["verb"]])


if __name__ == "__main__":
    if sys.argv[1] == "relay":
        relay(int(sys.argv[2]))
    else:
        play(*sys.argv[1:])
