"""The gateway's binary on a config of the test's choosing, and official SDK clients for it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import anthropic
import openai

from harness.process import Process

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("AGENTROUTER_BIN", ROOT / "target/debug/agentrouter")).resolve()
LISTENING = re.compile(r"agentrouter listening on (http://\S+)\n")


@dataclass(frozen=True)
class Gateway:
    url: str
    openai: openai.OpenAI
    anthropic: anthropic.Anthropic


@contextmanager
def run_gateway(config: str, home: Path, data_dir: Path) -> Iterator[Gateway]:
    """Serves `config`, which is everything but `[server]` and `[admin]`."""
    file = home / "config.toml"
    listeners = f"server = {{ port = 0, data_dir = '{data_dir}' }}\nadmin = {{ port = 0 }}\n"
    file.write_text(listeners + config, encoding="utf-8")
    with Process([BINARY, "--config", file], home) as process:
        url = process.wait_until(lambda: LISTENING.search(process.output()))[1]
        # An SDK's own retries would hide the gateway's failures.
        settings = {"api_key": "test-key", "max_retries": 0, "timeout": 180}
        with (
            openai.OpenAI(base_url=f"{url}/v1", **settings) as openai_client,
            anthropic.Anthropic(base_url=url, **settings) as anthropic_client,
        ):
            yield Gateway(url, openai_client, anthropic_client)
