"""Each agent recognises an overflow, and waits out a model that is slow to begin."""

import dataclasses
import os

import pytest

from harness.agents import KEY_BLOCK, Agents
from harness.mock import Mock, turn

# Given a length, the agents' and the gateway's timers keep their defaults.
REAL_PREFILL_SECONDS = int(os.environ.get("PREFILL_SECONDS", "0"))
PREFILL_SECONDS = REAL_PREFILL_SECONDS or 15
IDLE_MS = 10_000
ANSWER = "Worth the wait."


@pytest.fixture(scope="module")
def server_settings() -> str:
    return "" if REAL_PREFILL_SECONDS else "keep_alive_ms = 1000"


@pytest.fixture(scope="module")
def config(mock: Mock) -> str:
    timeout = f"timeout_ms = {(PREFILL_SECONDS + 60) * 1000}\n"
    return mock.model("coder", "ollama") + timeout + KEY_BLOCK


@pytest.fixture
def waiting(agents: Agents, mock: Mock) -> Agents:
    mock.script(turn(ANSWER) | {"faults": [["head", {"delay_ms": PREFILL_SECONDS * 1000}]]})
    return dataclasses.replace(agents, timeout_seconds=PREFILL_SECONDS + 120)


def test_codex_recognises_overflow(agents: Agents, mock: Mock) -> None:
    mock.script({"status": 400, "overflow": True})

    assert "ran out of room in the model's context window" in agents.codex("coder", "Hi")
    assert len(mock.requests()) == 1


def test_claude_code_recognises_overflow(agents: Agents, mock: Mock) -> None:
    mock.script({"status": 400, "overflow": True})

    assert "Prompt is too long" in agents.claude("coder", "Hi")


def test_keep_alives_hold_codex(waiting: Agents, mock: Mock) -> None:
    timer = [f"model_providers.agentrouter.stream_idle_timeout_ms={IDLE_MS}"]

    assert ANSWER in waiting.codex("coder", "Hi", *([] if REAL_PREFILL_SECONDS else timer))
    assert len(mock.requests()) == 1


def test_keep_alives_hold_claude_code(waiting: Agents, mock: Mock) -> None:
    names = ["API_TIMEOUT_MS", "CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS"]
    timers = {} if REAL_PREFILL_SECONDS else dict.fromkeys(names, str(IDLE_MS))

    assert ANSWER in waiting.claude("coder", "Hi", **timers)
    assert len(mock.requests()) == 1
