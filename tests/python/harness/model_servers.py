"""llama.cpp and Ollama on a small model, as `make test-real` installs them."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.gateway import ROOT
from harness.process import Process, answers, free_port

LLAMA_SERVER = ROOT / ".tools/llama.cpp/bin/llama-server"
OLLAMA = ROOT / ".tools/ollama/bin/ollama"
MODEL_FILE = ROOT / ".tools/smollm2.gguf"
OLLAMA_MODEL = "smollm2"
CONTEXT_TOKENS = 512

# Easy enough for a model of 135M parameters to answer every time.
# Under the system prompt that it was trained with, it stops after one sentence.
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
QUESTION = {"role": "user", "content": "What is the capital of France?"}
MESSAGES = [{"role": "system", "content": SYSTEM}, QUESTION]
PROMPT = "Rome is the capital of Italy. The capital of France is"
ANSWER = "Paris"
GREEDY = {"temperature": 0, "max_tokens": 24}
TOO_LONG = "one two three four " * CONTEXT_TOKENS


@dataclass(frozen=True)
class ModelServer:
    url: str
    process: Process


@contextmanager
def run_llama_server(home: Path) -> Iterator[ModelServer]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --ctx-size {CONTEXT_TOKENS} --parallel 1 --threads 1"
    command = [LLAMA_SERVER, "--model", MODEL_FILE, *options.split()]
    # The maths library keeps a thread pool of its own.
    with Process(command, home, {"OMP_NUM_THREADS": "1"}) as process:
        process.wait_until(lambda: answers(f"{url}/health"))
        yield ModelServer(url, process)


@contextmanager
def run_ollama(home: Path) -> Iterator[ModelServer]:
    url = f"http://127.0.0.1:{free_port()}"
    # Ollama penalises repetition by default and llama.cpp does not, so their answers would differ.
    parameters = {"num_ctx": CONTEXT_TOKENS, "num_thread": 1, "repeat_penalty": 1}
    lines = "".join(f"PARAMETER {name} {value}\n" for name, value in parameters.items())
    (home / "Modelfile").write_text(f'FROM "{MODEL_FILE}"\n{lines}')
    with Process([OLLAMA, "serve"], home, {"OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}) as process:
        process.wait_until(lambda: answers(f"{url}/api/version"))
        subprocess.run([OLLAMA, "create", OLLAMA_MODEL], cwd=home, env=process.env, check=True)
        yield ModelServer(url, process)
