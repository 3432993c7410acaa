"""The service that sales-report.toml calls. It does arithmetic on a list, and runs no code."""

import json
import statistics
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OPERATIONS: dict[str, Callable[[list[float]], float]] = {
    "sum": sum,
    "mean": statistics.fmean,
    "max": max,
    "growth_percent": lambda values: 100 * (values[-1] - values[0]) / values[0],
}


class Calculator(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(200, {"operations": list(OPERATIONS)})

    def do_POST(self) -> None:
        try:
            task = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            values = [float(value) for value in task["values"]]
            self.answer(200, {"result": round(OPERATIONS[task["operation"]](values), 2)})
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            self.answer(400, {"error": repr(error)})

    def answer(self, status: int, reply: object) -> None:
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9001
    server = ThreadingHTTPServer(("127.0.0.1", port), Calculator)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
