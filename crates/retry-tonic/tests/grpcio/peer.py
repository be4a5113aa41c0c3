"""A grpcio server and client on loopback. It prints its port, and then answers each line of JSON.

A request's message is its script: a name, and then a step for each attempt. The last step repeats.
"""

import json
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import grpc

CODES = {code.value[0]: code for code in grpc.StatusCode}
seen = defaultdict(list)


def serve(script, context):
    name, *steps = script.decode().split()
    attempts = seen[name]
    previous = dict(context.invocation_metadata()).get("grpc-previous-rpc-attempts", "-")
    attempts.append(previous + ("t" if context.time_remaining() < 1000 else ""))
    code, _, twist = steps[min(len(attempts), len(steps)) - 1].partition(":")
    if twist == "headers":
        context.send_initial_metadata([("begun", "yes")])
    elif twist == "slow":
        time.sleep(3)
    elif twist:
        context.set_trailing_metadata([("grpc-retry-pushback-ms", twist)])
    if code != "0":
        context.abort(CODES[int(code)], "scripted")
    return b""


def call(channel, script, timeout):
    try:
        channel.unary_unary("/test.Peer/Run")(script.encode(), timeout=timeout)
        return 0
    except grpc.RpcError as error:
        return error.code().value[0]


server = grpc.server(ThreadPoolExecutor(16))
methods = {"Run": grpc.unary_unary_rpc_method_handler(serve)}
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Peer", methods)])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(port, flush=True)
for line in sys.stdin:
    order = json.loads(line)
    if "seen" in order:
        answer = seen[order["seen"]]
    else:
        options = [("grpc.service_config", order["config"]), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
            answer = [call(channel, order["script"], order["timeout"]) for _ in range(order["calls"])]
    print(json.dumps(answer), flush=True)
