"""Two llama.cpp servers in one group, of which one is killed."""

from pathlib import Path

import pytest

from harness.gateway import Gateway, run_gateway
from harness.model_servers import ANSWER, GREEDY, MESSAGES, ModelServer, run_llama_server


def ask(gateway: Gateway, stream: bool) -> str:
    """Checks the answer and returns the name of the replica that gave it."""
    raw = gateway.openai.chat.completions.with_raw_response.create(
        model="pair", messages=MESSAGES, stream=stream, **GREEDY
    )
    if stream:
        deltas = (choice.delta for chunk in raw.parse() for choice in chunk.choices)
        assert ANSWER in "".join(delta.content or "" for delta in deltas)
    else:
        assert ANSWER in raw.parse().choices[0].message.content
    return raw.headers["x-agentrouter-model"]


@pytest.mark.parametrize(
    "adapter",
    ['model_type = "codex", options = { template = "chatml" }', 'model_type = "openai"'],
    ids=["codex", "openai"],
)
def test_no_request_fails_when_a_server_dies(
    adapter: str,
    llama_server: ModelServer,
    data_dir: Path,
    tmp_path_factory: pytest.TempPathFactory,
) -> None:
    with run_llama_server(tmp_path_factory.mktemp("llama")) as doomed:
        config = f"""
            model_list = [
                {{ name = "doomed", group = "pair", endpoint = "{doomed.url}", {adapter} }},
                {{ name = "spare", group = "pair", endpoint = "{llama_server.url}", {adapter} }},
            ]
        """
        with run_gateway(config, tmp_path_factory.mktemp("gateway"), data_dir) as gateway:
            # Runs of two, so that each kind of request has its turn at each replica.
            streams = [False, False, True, True]
            assert {ask(gateway, stream) for stream in streams} == {"doomed", "spare"}

            doomed.process.kill()

            assert {ask(gateway, stream) for stream in streams * 2} == {"spare"}
