"""What a real server cannot serve comes back as the client's error, and the model stays in use."""

from collections.abc import Iterator
from typing import Any

import anthropic
import openai
import pytest

from harness.gateway import Gateway
from harness.model_servers import ANSWER, CONTEXT_TOKENS, GREEDY, MESSAGES, QUESTION

TOO_LONG = "one two three four " * CONTEXT_TOKENS
TOO_LONG_MESSAGES = [{"role": "user", "content": TOO_LONG}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}

every_model = pytest.mark.parametrize("model", ["codex", "openai", "ollama"])


@pytest.fixture(autouse=True)
def still_serves_afterwards(gateway: Gateway, model: str) -> Iterator[None]:
    yield
    reply = gateway.openai.chat.completions.create(model=model, messages=MESSAGES, **GREEDY)
    assert ANSWER in reply.choices[0].message.content


@every_model
@pytest.mark.parametrize("stream", [False, True])
def test_overflow_in_chat_and_completions(gateway: Gateway, model: str, stream: bool) -> None:
    request = {"model": model, "stream": stream, **GREEDY}
    with pytest.raises(openai.BadRequestError) as chat:
        gateway.openai.chat.completions.create(messages=TOO_LONG_MESSAGES, **request)
    with pytest.raises(openai.BadRequestError) as completion:
        gateway.openai.completions.create(prompt=TOO_LONG, **request)

    assert chat.value.code == completion.value.code == "context_length_exceeded"


@every_model
def test_a_long_history_is_not_silently_cut(gateway: Gateway, model: str) -> None:
    history = [*TOO_LONG_MESSAGES, {"role": "assistant", "content": "Five."}, QUESTION]
    with pytest.raises(openai.BadRequestError) as refusal:
        gateway.openai.chat.completions.create(model=model, messages=history, **GREEDY)

    assert refusal.value.code == "context_length_exceeded"


@every_model
def test_overflow_in_messages_and_responses(gateway: Gateway, model: str) -> None:
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        gateway.anthropic.messages.create(model=model, messages=TOO_LONG_MESSAGES, max_tokens=8)
    with pytest.raises(openai.BadRequestError) as refusal:
        gateway.openai.responses.create(model=model, input=TOO_LONG, max_output_tokens=16)

    assert refusal.value.code == "context_length_exceeded"


BAD_INPUT = {
    "an image for a text model": {"messages": [{"role": "user", "content": [IMAGE]}]},
    "a message without a role": {"messages": [{"content": "Hello"}]},
    "content of the wrong type": {"messages": [{"role": "user", "content": 7}]},
    "a tool without a function": {"messages": MESSAGES, "tools": [{"type": "function"}]},
}


@pytest.mark.parametrize("model", ["codex", "openai"])
@pytest.mark.parametrize("fields", BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_is_a_400(gateway: Gateway, model: str, fields: dict[str, Any]) -> None:
    """llama.cpp answers most of these with a 500, which must not count against it."""
    with pytest.raises(openai.BadRequestError):
        gateway.openai.chat.completions.create(model=model, **fields, **GREEDY)


@pytest.mark.parametrize("model", ["openai"])
@pytest.mark.parametrize(
    "extension", [{"json_schema": {}, "grammar": 'root ::= "a"'}, {"reasoning_format": "none?"}]
)
def test_a_bad_llama_cpp_extension_is_a_400(
    gateway: Gateway, model: str, extension: dict[str, Any]
) -> None:
    with pytest.raises(openai.BadRequestError):
        gateway.openai.chat.completions.create(model=model, messages=MESSAGES, extra_body=extension)
