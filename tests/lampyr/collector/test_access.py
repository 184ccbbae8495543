import ssl

import httpx
import pytest

from firmware_sim import scenarios
from lampyr.collector.tokens import token_for
from tools.servers import Certificates

TOKEN = "correct-horse-battery"
PATHS = ["/", "/nodes/1", "/api/summaries", "/api/summaries.csv", "/api/nodes", "/api/notices", "/metrics"]


@pytest.mark.parametrize(
    ("token", "reading", "writing", "naming"),
    [
        (TOKEN, 200, 200, 204),
        (token_for(TOKEN, None), 200, 403, 403),
        (token_for(TOKEN, "well"), 403, 200, 403),
        (token_for(TOKEN, "well.2"), 403, 403, 403),
        (token_for(TOKEN, "other").replace("other", "well"), 401, 401, 401),
        (token_for("another-collectors", "well"), 401, 401, 401),
        ("", 401, 401, 401),
    ],
)
def test_what_each_token_may_do(collect, pump, token, reading, writing, naming):
    http, data = collect(token=TOKEN).http, b"".join(pump.receiver.payloads[:9])
    http.post("/", content=data, auth=("", TOKEN))
    for shown in ({"headers": {"Authorization": f"Bearer {token}".strip()}}, {"auth": ("anyone", token)}):
        assert {http.get(path, **shown).status_code for path in PATHS} == {reading}
        assert http.post("/", content=data, **shown).status_code == writing
        assert http.put("/api/nodes/1/modes/0", json={"name": "x"}, **shown).status_code == naming
    assert http.get("/health").json() == {"ok": True, "down": []}


def test_another_site_can_neither_post_nor_read_by_a_name_of_its_own(collect, pump):
    collector = collect()
    http, data = collector.http, pump.receiver.payloads[0]
    for headers in ({"Origin": "http://site.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert http.post("/", content=data, headers=headers).status_code == 403
    assert http.get("/api/nodes", headers={"Host": "site.example"}).status_code == 403
    assert http.get("/api/nodes").json() == []
    assert http.post("/", content=data, headers={"Origin": collector.url}).status_code == 200


def test_a_gateway_writes_over_https_with_the_token_that_the_command_prints(
    collect, lampyr, lampyr_gateway, tmp_path
):
    keys = Certificates(tmp_path / "keys")
    (tmp_path / "own").write_text(f"{TOKEN}\r\n")
    (tmp_path / "its").write_text(lampyr("token", "well", "--token-file", tmp_path / "own").stdout)
    url = collect(token=TOKEN, cert_file=keys.server).url
    uplink = {"url": url, "ca_file": keys.ca, "secret_file": str(tmp_path / "its")}
    lampyr_gateway(scenarios.pump(), name="well", to=[uplink]).run(180)
    trusting = ssl.create_default_context(cafile=keys.ca)
    assert (
        len(httpx.get(f"{url}/api/summaries", auth=("", TOKEN), verify=trusting, trust_env=False).json()) == 3
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--listen=0.0.0.0:0"], "needs a token"),
        (["--listen=8750x"], "HOST:PORT"),
        (["--db=mysql://me:hunter2@127.0.0.1/x"], "--db must be"),
        (["--db=postgresql://me:hunter2@127.0.0.1:1/x"], "cannot use postgresql"),
        (["--webhook=hunter2"], "--webhook must be"),
        (["--from=http://127.0.0.1"], "--from must be"),
        (["--keep=30"], "needs a unit"),
    ],
)
def test_a_mistake_stops_the_start_and_shows_no_secret(spawn, arguments, said):
    _, errors = (process := spawn("collect", "--listen=127.0.0.1:0", *arguments)).communicate(timeout=60)
    assert (process.returncode, said in errors, "hunter2" in errors or "Traceback" in errors) == (
        1,
        True,
        False,
    )
