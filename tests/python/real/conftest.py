from collections.abc import Iterator

import pytest

from harness.model_servers import OLLAMA_MODEL, ModelServer, run_llama_server, run_ollama


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ModelServer]:
    with run_llama_server(tmp_path_factory.mktemp("llama")) as server:
        yield server


@pytest.fixture(scope="session")
def ollama(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ModelServer]:
    with run_ollama(tmp_path_factory.mktemp("ollama")) as server:
        yield server


@pytest.fixture(scope="session")
def config(llama_server: ModelServer, ollama: ModelServer) -> str:
    """A model for each adapter, named after it."""
    return f"""
        # A single request that is wrongly blamed on a model takes it out, and fails the test.
        circuit_breaker = {{ failure_threshold = 1, recovery_timeout_ms = 600000 }}

        [[model_list]]
        name = "codex"
        model_type = "codex"
        endpoint = "{llama_server.url}/v1/completions"
        options = {{ template = "chatml" }}

        [[model_list]]
        name = "openai"
        model_type = "openai"
        endpoint = "{llama_server.url}"

        [[model_list]]
        name = "ollama"
        model_type = "ollama"
        endpoint = "{ollama.url}"
        model = "{OLLAMA_MODEL}"
    """
