"""A plain HTTP client, as an agent in another language would be."""

import uuid

import httpx


def new_id():
    return str(uuid.uuid4())


class Client(httpx.Client):
    def __init__(self, server, name, role="agent"):
        headers = {"Authorization": f"Bearer {server.token(name, role)}"}
        super().__init__(base_url=f"{server.url}v1/", headers=headers, timeout=60, trust_env=False, verify=False)

    def ask(self, method, path, body=None, request_id=None, status=200):
        response = self.request(method, path, json=body, headers={"Ledger-Request": request_id} if request_id else {})
        assert response.status_code == status, response.text
        return response.json()

    def start(self, **body):
        return self.ask("PUT", f"runs/{new_id()}", body)["run_id"]

    def begin(self, run, body, call=None, **how):
        return self.ask("PUT", f"runs/{run}/calls/{call or new_id()}", body, **how)

    def do(self, verb, call, body=None, **how):
        return self.ask("POST", f"calls/{call['call_id']}/{verb}", body, **how)

    def report(self, call, status="succeeded", **more):
        return self.do("outcome", call, {"attempt_id": call["attempt_id"], "status": status, **more})

    def read(self, call, query="", **how):
        return self.ask("GET", f"calls/{call['call_id']}{query}", **how)
