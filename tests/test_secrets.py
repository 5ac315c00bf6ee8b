"""No secret leaves a trial. Every secret here is made up."""

import json

import pytest

from rlverdict.model.secrets import scrubbed
from rlverdict.model.settings import flattened
from tests.builders import cli, curves, write

MARK = "Zq7canary"


@pytest.mark.parametrize(
    "text",
    [
        f"OPENAI_API_KEY={MARK}",
        f"export DB_PW='{MARK} two'",
        f'{{"password": "{MARK}"}}',
        f"wandb login {MARK}",
        f"redis-cli -h cache -a {MARK}",
        f"mysql -u root -h db.example.invalid --batch -p{MARK}",
        f"Command '['mysql', '-p{MARK}']' returned non-zero exit status 1.",
        f"get(url, auth=('bob', '{MARK}'))",
        f"Incorrect API key provided: {MARK}",
        f"Server=x;Pwd={MARK};",
        f"curl -u ana:{MARK} https://example.invalid",
        f"Authorization: Bearer {MARK}",
        f"postgres://ana:{MARK}@db/x",
        f"ana:{MARK}@proxy.example.invalid:3128",
        f"https://hooks.example.invalid/services/T1/{MARK}",
        f"https://example.invalid/a?sig={MARK}",
        f"write to {MARK}@example.com",
        f"my key is sk-{MARK}0123456789",
        f"-----BEGIN RSA PRIVATE KEY-----\n{MARK}\n",
    ],
)
def test_quoted_text_loses_its_credentials(text):
    assert MARK not in scrubbed(f"Before. {text}") and scrubbed(f"Before. {text}").startswith("Before. ")


@pytest.mark.parametrize(
    "text", ["val-core/x/acc/mean@4 is 0.5", "max_token: 512", "z = W@h.mean()", "The key idea: add 12345678."]
)
def test_ordinary_text_stays(text):
    assert scrubbed(text) == text


def test_only_text_that_is_known_to_be_harmless_is_shown():
    found = flattened({"dtype": "bfloat16", "anything": "hunter2", "model": f"a:{MARK}@b", "DB_PW": 123456, "n": 4711})
    assert list(found.values()) == ["bfloat16", "(hidden)", "(hidden)", "(hidden)", 4711]


def test_hidden_text_is_known_to_have_changed_and_no_more(tmp_path):
    for name, loss in (("a", [1, 1]), ("b", [1, 1, 1, None])):
        write(curves(tmp_path / "exp" / name, loss=loss) / "config.yaml", f"setup: {MARK}{name}\nsame: {MARK}")
        write(tmp_path / "exp" / name / "_SUCCESS", "")
    cli("sweep", tmp_path, "--direct")
    changes = json.loads(cli("history", tmp_path / "exp", "--json").stdout)["changes"]
    assert changes == [{"key": "setup", "before": "(hidden)", "after": "(hidden)"}]
    assert not any(MARK in path.read_text() for path in tmp_path.glob("**/rlverdict/*.*"))

    stored = tmp_path / "exp/b/rlverdict/verdict.json"
    older = json.loads(stored.read_text())
    older["identity"]["settings"]["setup"] = MARK
    older["findings"][0]["message"] = f"'DB_PW={MARK}' is not a number"
    stored.write_text(json.dumps(older))
    shown = cli("history", tmp_path / "exp", "--json").stdout
    assert "is not a number" in shown and MARK not in shown
