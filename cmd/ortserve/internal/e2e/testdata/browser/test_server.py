"""The page and the server's state: its models, its key, its absence, a proxy in front, and other sites."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from conftest import KEY, MARKUP, check_layout, run, serving, try_model, visit
from launch import DIRECT, free_ports
from playwright.sync_api import expect


def card(page, name):
    return page.locator("article").filter(has=page.get_by_role("heading", name=name, exact=True))


def test_models_show_their_state_and_load_and_unload(page, server):
    visit(page, server)
    expect(card(page, "broken")).to_contain_text(f'model_type "{MARKUP}" is not supported')
    expect(card(page, MARKUP)).to_contain_text("text-classification")
    iris = card(page, "iris")
    iris.get_by_text("Tensors").click()
    expect(iris.locator("tr").first).to_contain_text("FP32[-1, 4]")
    check_layout(page, "models")
    expect(page.locator("img")).to_have_count(0)

    iris.get_by_role("button", name="Unload").focus()
    page.keyboard.press("Enter")
    expect(iris.locator(".state")).to_have_text("unavailable")
    expect(iris.locator("[aria-disabled]")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(iris.locator(".state")).to_have_text("ready")


def test_a_stopped_stream_frees_its_sequence(page, server):
    def plot(title):
        return watching.locator("figure").filter(has_text=title).locator("strong")

    watching = page.context.new_page()
    visit(watching, server, "#watch")
    expect(plot("Requests in flight")).to_have_text("0")
    try_model(page, server, "endless")
    page.get_by_text("More parameters").click()
    page.get_by_label("max_new_tokens").fill("190000")
    page.get_by_label("ignore_eos").select_option("true")
    page.get_by_role("button", name="Run").click()
    expect(plot("Requests in flight")).to_have_text("1")
    expect(plot("Tokens a second")).not_to_have_text("0")
    expect(plot("Time to the first token")).to_contain_text("ms")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    expect(plot("Requests in flight")).to_have_text("0")
    expect(plot("Tokens a second")).to_have_text("0")
    check_layout(watching, "watch")


def test_the_page_outlasts_its_server_and_asks_for_a_new_key(page, repository):
    [port] = free_ports(1)
    with serving(repository / "agent", port=port) as server:
        try_model(page, server, "agent")
        page.get_by_label("Message", exact=True).fill("Hello")
    expect(page.locator("#away")).to_be_visible()
    check_layout(page, "away")
    with serving(repository / "agent", "--disable-load-api", port=port, key=KEY):
        for key in ("wrong", KEY):
            page.get_by_label("API key", exact=True).fill(key)
            page.keyboard.press("Enter")
            if key != KEY:
                expect(page.get_by_text("The server refused that key.")).to_be_visible()
                check_layout(page, "key")
        expect(page.locator("#away")).to_be_hidden()
        expect(page.locator("dialog")).to_be_hidden()
        expect(run(page, "Send")).to_contain_text(re.compile("Hello.*Good day to you.", re.DOTALL))
        page.goto(f"{server.url}/ui/")
        expect(card(page, "agent")).to_contain_text("ready")
        expect(page.get_by_role("button", name="Unload")).to_have_count(0)


@contextmanager
def site(answer):
    """Serves answer(request), which gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}"
        listener.shutdown()


def test_the_page_works_behind_a_prefix(page, repository):
    def forward(request):
        if not request.path.startswith("/team/models/"):
            return 404, {}, b""
        body = request.rfile.read(int(request.headers.get("Content-Length", 0))) or None
        with DIRECT.open(server.url + request.path.removeprefix("/team/models"), body) as reply:
            kept = {name: reply.headers[name] or "" for name in ("Content-Type", "Content-Security-Policy")}
            return reply.status, kept, reply.read()

    with serving(repository / "iris") as server, site(forward) as proxy:
        page.goto(f"{proxy}/team/models/ui/#try")
        expect(run(page).locator("h3").first).to_be_visible()
        expect(page.get_by_label("Code")).to_contain_text(f"{proxy}/team/models/v2/models/iris/infer")


def test_only_named_sites_can_call_from_a_browser(page, repository, tmp_path):
    call = """([url, key]) =>
        fetch(url + "/v2/repository/index", {method: "POST", body: "{}", headers: {Authorization: "Bearer " + key}})
        .then(reply => reply.status, () => "blocked")"""

    def blank(_):
        return 200, {"Content-Type": "text/html"}, b""

    with site(blank) as named, site(blank) as other:
        (tmp_path / "settings.json").write_text(
            json.dumps({"cors_settings": {"allow_origins": [named, "*"], "allow_methods": ["*"]}})
        )
        for arguments, want in (([], "blocked"), ([f"--allow-origin={named}"], 200), ([tmp_path], 200)):
            with serving(repository / "iris", *arguments, key=KEY) as server:
                for origin, status in ((named, want), (other, "blocked")):
                    page.goto(origin)
                    assert page.evaluate(call, [server.url, KEY]) == status, (arguments, origin)
