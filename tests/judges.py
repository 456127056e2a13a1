"""A judge on a loopback port, and a scorer whose uncertainty stands in the question."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from featuregap_rag import Scorer
from tests.integrations.literal import Literal


def doubts_1432(case):
    wrong = [
        {"claim": int(number), "reason": "It says 1998."} for number, claim in case["claims"].items() if "1432" in claim
    ]
    return json.dumps({"wrong_claims": wrong, "verdict": "wrong" if wrong else "right"})


@contextmanager
def judging():
    """`reply(case)` gives the text, or a status and a message. `bodies` and `cases` are what was sent."""
    judge = SimpleNamespace(reply=doubts_1432, bodies=[], cases=[], keys=[], is_over=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            case = json.loads(body["messages"][-1]["content"])
            judge.bodies.append(body)
            judge.cases.append(case)
            judge.keys.append(self.headers["authorization"])
            reply = judge.reply(case)
            status, sent = 200, {"choices": [{"message": {"content": reply}}]}
            if isinstance(reply, tuple):
                status, sent = reply[0], {"error": {"message": reply[1]}}
            if not judge.is_over.is_set():
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(sent).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        judge.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield judge
        finally:
            judge.is_over.set()
            server.shutdown()


class _Told(Literal):
    def _reply(self, request):
        reply = super()._reply(request)
        if reply.score.status != "scored":
            return reply
        uncertainty = float(request.question)
        claims = [claim.model_copy(update={"uncertainty": uncertainty}) for claim in reply.score.sentences]
        score = reply.score.model_copy(update={"uncertainty": uncertainty, "sentences": claims})
        return reply.model_copy(update={"score": score.with_threshold(0.5)})


def told_scorer():
    """The question is the uncertainty, as in "0.45"."""
    return Scorer(_Told())
