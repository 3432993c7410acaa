"""Speaks OpenAI's chat API upstream, and adds a header."""

import json
import re

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import adapting
from wit_world.imports.host import Request, Target
from wit_world.imports.types import Event, Failure, FailureKind

from failures import MALFORMED, failure, read_error
from reply import FAILING_REASONS, Reader
from upstream import Writer, relay_edits

NAME = "{{name}}"


def chat_path(target: Target) -> str:
    """The endpoint may be an origin, a base URL or the operation's own URL."""
    base = target.path()
    if base.endswith("/chat/completions"):
        return base
    return base + ("" if re.search(r"/v\d", base) else "/v1") + "/chat/completions"


def call(target: Target, dropped: list[str]) -> adapting.Call:
    headers = [("x-adapter", NAME)]
    return adapting.Call(chat_path(target), headers, adapting.Credential_Bearer(), dropped)


class Adapting(exports.Adapting):
    # Each call gets a new `self`, so what must last is kept on the class.
    reader: Reader

    def describe(self, target: Target) -> adapting.Description:
        if json.loads(target.options()):
            raise Err("this adapter takes no options")
        return adapting.Description(["chat"], [], chat_path(target), adapting.Credential_Bearer())

    def relay(self, target: Target, request: Request) -> adapting.Relayed:
        return adapting.Relayed(call(target, []), relay_edits(target, request), FAILING_REASONS)

    def translate(
        self, target: Target, request: Request, operation: adapting.Operation, pivot: str
    ) -> adapting.Translation:
        if operation != adapting.Operation.CHAT:
            raise Err(failure(FailureKind.UNSUPPORTED, "the model takes only conversations"))
        writer = Writer()
        try:
            body = writer.body(target, json.loads(pivot))
        except MALFORMED:
            raise Err(failure(FailureKind.INVALID_REQUEST, "the request is malformed")) from None
        framing = adapting.Framing.SSE if body["stream"] else adapting.Framing.WHOLE
        state = json.dumps(writer.tool_names)
        return adapting.Translation_Send(
            adapting.Translated(call(target, writer.dropped), json.dumps(body), framing, state)
        )

    def decode_reply(self, state: str, body: str) -> list[Event]:
        return Reader(json.loads(state)).read(body, "message")

    def begin_stream(self, state: str) -> None:
        Adapting.reader = Reader(json.loads(state))

    def decode_frames(self, frames: list[adapting.Frame]) -> list[Event]:
        return [event for frame in frames for event in Adapting.reader.frame(frame.data)]

    def decode_error(self, status: int, body: str) -> Failure:
        return read_error(status, body)
