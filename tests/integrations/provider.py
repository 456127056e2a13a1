"""An upstream that speaks chat completions, completions and the Responses API, and stores responses as OpenAI does.

Offered a function, it calls it unless the conversation has a result. Otherwise it gives the next of `answers`.
"""

import json
import re
from itertools import count

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response

from tests.support import PASSAGE

ARGUMENTS = json.dumps({"query": "Curlew"})
USAGE = {"input_tokens": 5, "output_tokens": 7, "total_tokens": 12}
USAGE |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}


class Provider:
    def __init__(self):
        self.app = FastAPI()
        self.app.add_route("/{path:path}", self._handle, ["GET", "POST", "DELETE"])
        self._numbers = count()
        self.reset()

    def reset(self):
        self.answers, self.requests, self.commentary = [], [], None
        self.prompts = []  # all that the model was shown, stored items included
        self.responses, self.conversations = {}, {}
        self.deletes, self.status, self.dies = True, "completed", False

    async def _handle(self, request: Request):
        path = request.url.path
        body = await request.json() if request.method == "POST" else None
        self.requests.append(request)
        if path.endswith("/completions"):
            return self._completion(body, is_chat=path.endswith("/chat/completions"))
        if path.endswith("/responses"):
            return self._response(body)
        name, *more = re.split(r"/(?:responses|conversations)/", path)[1].split("/")
        if "/conversations/" in path:
            stored = self.conversations.setdefault(name, [])
            stored += body["items"] if body else []
            return JSONResponse({"object": "list", "data": stored, "has_more": False})
        if name not in self.responses or (request.method == "DELETE" and not self.deletes):
            return JSONResponse({"error": {"message": "Not found."}}, 404)
        given, response = self.responses.pop(name) if request.method == "DELETE" else self.responses[name]
        return JSONResponse({"data": given, "has_more": False} if more else response)

    def _completion(self, body, is_chat):
        self.prompts.append(body.get("messages") or body["prompt"])
        head = {"id": f"chatcmpl-{next(self._numbers)}", "created": 1, "model": "m"}
        if body.get("tools") and all(message["role"] != "tool" for message in body["messages"]):
            call = {"index": 0, "id": "call_1", "type": "function"}
            call["function"] = {"name": "search", "arguments": ARGUMENTS}
            parts, reason = [{"tool_calls": [call]}], "tool_calls"
        else:
            text = self.answers.pop(0)
            parts, reason = [{"content": word} for word in (_words(text) if body.get("stream") else [text])], "stop"
        key = "delta" if body.get("stream") else "message"
        choices = [{key: {"role": "assistant", **part}} if is_chat else {"text": part["content"]} for part in parts]
        choices[-1]["finish_reason"] = reason
        replies = [head | {"choices": [{"index": 0, **choice}]} for choice in choices]
        if not body.get("stream"):
            return JSONResponse(replies[0] | {"object": "chat.completion"})
        events = [f"data: {json.dumps(reply | {'object': 'chat.completion.chunk'})}\n\n" for reply in replies]
        return Response("".join(events) + "data: [DONE]\n\n", media_type="text/event-stream")

    def _response(self, body):
        given = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        if body.get("previous_response_id"):
            if body["previous_response_id"] not in self.responses:
                return JSONResponse({"error": {"message": "Previous response not found."}}, 400)
            earlier, response = self.responses[body["previous_response_id"]]
            given = [*earlier, *response["output"], *given]
        conversation = self.conversations.setdefault(body["conversation"], []) if body.get("conversation") else []
        self.prompts.append([*conversation, *given])
        response = {"id": f"resp_{next(self._numbers)}", "object": "response", "created_at": 1, "model": "m"}
        response |= {"status": self.status, "output": self._output(body, self.prompts[-1]), "usage": USAGE}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        if self.status == "failed":
            response["error"] = {"code": "server_error", "message": "Overloaded."}
        self.responses[response["id"]] = given, response
        conversation += [*given, *response["output"]]
        if not body.get("stream"):
            return JSONResponse(response)
        events = [event | {"sequence_number": at} for at, event in enumerate(_events(response))]
        events = events[:-4] if self.dies else events
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return Response(text, media_type="text/event-stream")

    def _output(self, body, prompt):
        number, tools = next(self._numbers), {tool["type"] for tool in body.get("tools") or ()}
        kinds = {item.get("type") for item in prompt}
        if "function" in tools and "function_call_output" not in kinds:
            call = {"id": f"fc_{number}", "call_id": f"call_{number}", "name": "search", "arguments": ARGUMENTS}
            return [{"type": "function_call", "status": "completed", **call}]
        text = self.answers.pop(0)
        output = [{"id": f"rs_{number}", "type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}]
        if "file_search" in tools and "file_search_call" not in kinds:
            found = [{"file_id": "file_1", "filename": "fleet.pdf", "text": PASSAGE}]
            results = found if "file_search_call.results" in body.get("include", ()) else None
            search = {"id": f"fs_{number}", "status": "completed", "queries": ["Curlew"], "results": results}
            output.append({"type": "file_search_call", **search})
        for phase, said in {"commentary": self.commentary, "final_answer": text}.items():
            message = {"id": f"msg_{phase}{number}", "type": "message", "role": "assistant", "status": "completed"}
            content = [{"type": "output_text", "text": said, "annotations": []}]
            output += [message | {"phase": phase, "content": content}] if said else []
        return output


def _events(response):
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "error": None}}
    for index, item in enumerate(response["output"]):
        place = {"item_id": item["id"], "output_index": index}
        empty = {"message": {"content": []}, "reasoning": {"summary": []}, "function_call": {"arguments": ""}}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty.get(item["type"], {})}
        if item["type"] == "function_call":
            yield {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
        for part in item.get("summary", ()):
            yield {"type": "response.reasoning_summary_text.delta", **place, "summary_index": 0, "delta": part["text"]}
        for part in item.get("content", ()):
            place["content_index"] = 0
            yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
            for word in _words(part["text"]):
                yield {"type": "response.output_text.delta", **place, "delta": word, "logprobs": []}
            yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **place, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _words(text):
    return re.findall(r"\s*\S+", text)
