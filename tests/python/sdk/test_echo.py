"""The official openai SDK against `echo` models."""

import openai
import pytest

from harness.gateway import Gateway

TEXT = 'print("naïve 你好")\n\tand a few more words'
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TEXT}]


@pytest.fixture(scope="module")
def config() -> str:
    return """
        model_list = [
            { name = "general", model_type = "echo" },
            { name = "coder", model_type = "echo" },
        ]

        [[routing_rules]]
        name = "python"
        condition = "request.headers['X-Language'] == 'python'"
        target_model = "coder"
    """


def test_plain_chat(gateway: Gateway) -> None:
    reply = gateway.openai.chat.completions.create(model="general", messages=MESSAGES)

    assert reply.model == "general"
    assert reply.choices[0].message.content == TEXT
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens > 0


def test_the_stream_helper_assembles_the_reply(gateway: Gateway) -> None:
    with gateway.openai.chat.completions.stream(
        model="general", messages=MESSAGES, stream_options={"include_usage": True}
    ) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        reply = stream.get_final_completion()

    assert len(deltas) > 1
    assert reply.choices[0].message.content == TEXT
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.completion_tokens > 0


def test_a_rule_overrides_the_requested_model(gateway: Gateway) -> None:
    reply = gateway.openai.chat.completions.create(
        model="general", messages=MESSAGES, extra_headers={"X-Language": "python"}
    )

    assert reply.model == "coder"


def test_an_unknown_model_raises_not_found(gateway: Gateway) -> None:
    with pytest.raises(openai.NotFoundError):
        gateway.openai.chat.completions.create(model="missing", messages=MESSAGES)
