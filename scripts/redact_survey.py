"""Counts the lines of source code that `redact` would change.

Usage: redact_survey.py [--show] [--binary AGENTROUTER] PATH...

It reads the source files under each PATH, and has `agentrouter explain` take them through the
filter. Files with the same content count once. A file with a private key in it is no ordinary
source code, and is counted apart. Nothing is sent anywhere.
"""

import argparse
import hashlib
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

SOURCE = {
    ".c",
    ".cc",
    ".cjs",
    ".cpp",
    ".go",
    ".h",
    ".js",
    ".mjs",
    ".py",
    ".pyi",
    ".rs",
    ".sh",
    ".ts",
}
PRIVATE_KEY = re.compile(r"BEGIN [A-Z ]*PRIVATE KEY")
MAX_FILE_BYTES = 2 << 20
BATCH_BYTES = 8 << 20
CONFIG = """
server.data_dir = "data"
model_list = [{ name = "m", model_type = "openai", endpoint = "http://127.0.0.1:9" }]
filters = [{ name = "secrets", plugin = "redact" }]
"""

Batch = list[tuple[Path, str]]


def batches(roots: list[Path]) -> Iterator[Batch]:
    seen: set[bytes] = set()
    batch: Batch = []
    size = 0
    for path in (path for root in roots for path in sorted(root.rglob("*"))):
        if path.suffix not in SOURCE or not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            continue
        content = path.read_bytes()
        if (digest := hashlib.sha256(content).digest()) in seen:
            continue
        seen.add(digest)
        batch.append((path, content.decode(errors="replace")))
        size += len(content)
        if size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def filtered(binary: Path, folder: str, texts: list[str]) -> list[str]:
    body = {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}
    command = [str(binary), "explain", "--json", "--body", "-"]
    printed = subprocess.check_output(command, input=json.dumps(body).encode(), cwd=folder)
    return [message["content"] for message in json.loads(printed)["upstream"]["body"]["messages"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--binary", type=Path, default=Path("target/release/agentrouter"))
    parser.add_argument("--show", action="store_true", help="print each changed line, as masked")
    arguments = parser.parse_args()
    files = lines = changed = with_keys = 0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.toml").write_text(CONFIG)
        for batch in batches(arguments.paths):
            results = filtered(arguments.binary.resolve(), folder, [text for _, text in batch])
            for (path, text), result in zip(batch, results, strict=True):
                if text != result and PRIVATE_KEY.search(text):
                    with_keys += 1
                    continue
                files, lines = files + 1, lines + text.count("\n")
                if text == result:
                    continue
                pairs = zip(text.split("\n"), result.split("\n"), strict=True)
                for number, (old, new) in enumerate(pairs, 1):
                    changed += old != new
                    if arguments.show and (masked := re.search(".{0,60}MASKED_.{0,40}", new)):
                        print(f"{path}:{number}: {masked[0].strip()}")
    rate = 100_000 * changed / max(lines, 1)
    print(f"{changed:,} of {lines:,} lines in {files:,} files changed: {rate:.2f} in 100,000")
    print(f"{with_keys:,} more files hold a private key")


if __name__ == "__main__":
    main()
