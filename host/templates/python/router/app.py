"""Sends a request to the target named in its X-Route header."""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import routing
from wit_world.imports.host import Request


class Routing(exports.Routing):
    def configure(self, options: str) -> None:
        if json.loads(options):
            raise Err("this router takes no options")

    def route(self, request: Request) -> routing.Decision:
        if target := request.header("x-route"):
            return routing.Decision_Targets([target])
        return routing.Decision_NoMatch()
