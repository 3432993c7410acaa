"""Each client API gets a real model's answer through each adapter."""

import pytest

from harness.gateway import Gateway
from harness.model_servers import ANSWER, GREEDY, MESSAGES, PROMPT, QUESTION, SYSTEM

pytestmark = pytest.mark.parametrize("model", ["codex", "openai", "ollama"])


def test_chat(gateway: Gateway, model: str) -> None:
    reply = gateway.openai.chat.completions.create(model=model, messages=MESSAGES, **GREEDY)

    assert reply.model == model
    assert ANSWER in reply.choices[0].message.content
    assert "<|" not in reply.choices[0].message.content
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.prompt_tokens > 0
    assert reply.usage.completion_tokens > 0


def test_streamed_chat(gateway: Gateway, model: str) -> None:
    stream = gateway.openai.chat.completions.create(
        model=model,
        messages=MESSAGES,
        stream=True,
        stream_options={"include_usage": True},
        **GREEDY,
    )
    chunks = list(stream)
    choices = [choice for chunk in chunks for choice in chunk.choices]
    pieces = [choice.delta.content for choice in choices if choice.delta.content]

    assert {chunk.model for chunk in chunks} == {model}
    assert len(pieces) > 1
    assert ANSWER in "".join(pieces)
    assert choices[-1].finish_reason == "stop"
    assert chunks[-1].usage.prompt_tokens > 0
    assert chunks[-1].usage.completion_tokens >= len(pieces)


def test_max_tokens_cuts_the_answer(gateway: Gateway, model: str) -> None:
    reply = gateway.openai.chat.completions.create(
        model=model, messages=MESSAGES, temperature=0, max_tokens=3
    )

    assert reply.choices[0].finish_reason == "length"
    assert reply.usage.completion_tokens == 3


def test_completion(gateway: Gateway, model: str) -> None:
    reply = gateway.openai.completions.create(model=model, prompt=PROMPT, **GREEDY)

    assert reply.model == model
    assert reply.choices[0].text.startswith(f" {ANSWER}")


def test_streamed_completion(gateway: Gateway, model: str) -> None:
    stream = gateway.openai.completions.create(model=model, prompt=PROMPT, stream=True, **GREEDY)
    choices = [choice for chunk in stream for choice in chunk.choices]

    assert "".join(choice.text for choice in choices).startswith(f" {ANSWER}")
    assert choices[-1].finish_reason in ("stop", "length")


@pytest.mark.parametrize("streamed", [False, True])
def test_messages(gateway: Gateway, model: str, streamed: bool) -> None:
    request = {
        "model": model,
        "system": SYSTEM,
        "messages": [QUESTION],
        "max_tokens": 24,
        "extra_body": {"temperature": 0},
    }
    if streamed:
        with gateway.anthropic.messages.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = gateway.anthropic.messages.create(**request)

    assert [block.type for block in reply.content] == ["text"]
    assert ANSWER in reply.content[0].text
    assert reply.stop_reason == "end_turn"
    assert reply.usage.input_tokens > 0
    assert reply.usage.output_tokens > 0


@pytest.mark.parametrize("streamed", [False, True])
def test_responses(gateway: Gateway, model: str, streamed: bool) -> None:
    request = {
        "model": model,
        "instructions": SYSTEM,
        "input": [QUESTION],
        "temperature": 0,
        "max_output_tokens": 24,
    }
    if streamed:
        with gateway.openai.responses.stream(**request) as stream:
            reply = stream.get_final_response()
    else:
        reply = gateway.openai.responses.create(**request)

    assert reply.status == "completed"
    assert ANSWER in reply.output_text
    assert reply.usage.total_tokens == reply.usage.input_tokens + reply.usage.output_tokens > 0
