import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seedrace import InputError
from seedrace.config.loading import load_sweep
from seedrace.config.secrets import Secrets, lift, only_secrets_differ
from seedrace.redaction import hide_secrets, redact
from seedrace.trainers.command.template import Template

KEY = "made-up-0451"
KEYS = {"steps": 8, "metric": "r", "mode": "max"}


def words(sweep):
    return Template.of(sweep).fill(sweep.secrets.fill(sweep.params_at({})), seed=0, steps=8, folder="/run")


@pytest.mark.parametrize(
    "word",
    [
        f"WANDB_API_KEY={KEY}",
        f"AWS_SECRET_ACCESS_KEY=/{KEY}",
        f"PGPASSWORD={KEY} and more",
        f"--hf-token={KEY}",
        f"MY_SERVICE_KEY={KEY}",
        f"--token={KEY}",
        f"+logger.wandb.apiKey={KEY}",
        f"--db=postgresql://ana:{KEY}@db/x",
        f"https://{KEY}@host/repo",
        f"https://host/clip?sig={KEY}&se=2030",
        f"Authorization: Bearer {KEY}",
        f'--login={{"user": "ana", "password": "{KEY}"}}',
        f"HF_TOKEN={KEY} python train.py",
        f"python train.py --api-key {KEY}",
        f"Authorization: Basic {KEY}",
        f"--dsn=ana:{KEY}@host/db",
        f"SLACK_WEBHOOK_URL=https://host/services/{KEY}",
        f"REDIS_PASS={KEY}",
        f"curl --user ana:{KEY}",
    ],
)
def test_a_secret_in_a_word_is_not_in_the_sweep_and_is_passed(word):
    for command in (["go", word], f"go '{word}'"):
        sweep = load_sweep({"command": command, **KEYS}).sweep
        assert KEY not in sweep.model_dump_json() + repr(sweep)
        assert words(sweep) == ["go", word]


def test_a_param_is_a_secret_by_its_name_or_by_its_place_in_the_command():
    params = {"a": f"{KEY}a", "b": f"{KEY}b", "hub": {"token": f"{KEY}'c"}, "db_password": 20451}
    command = f"go --hf-token {KEY} --password {{a}} db://ana:{{b}}@host {{overrides}}"
    sweep = load_sweep({"command": command, "params": params, **KEYS}).sweep
    assert "0451" not in sweep.model_dump_json()
    assert words(sweep)[1:] == [
        *("--hf-token", KEY, "--password", f"{KEY}a", f"db://ana:{KEY}b@host"),
        *(f"hub.token='{KEY}\\'c'", "db_password=20451"),
    ]


@pytest.mark.parametrize("name", ["--pw", "--key", "GITHUB_PAT", "HF_TOKEN_READ", "secret_value"])
def test_a_vague_name_makes_a_secret_only_of_a_value_that_looks_random(name):
    assert hide_secrets(f"{name}=Zq8madeUp0451xx {name}=proprio_state") == f"{name}=*** {name}=proprio_state"


def test_searched_secrets_stay_apart():
    search = {"api_key": {"grid": [f"{KEY}1", f"{KEY}2"]}, "db": {"cases": [{"password": KEY}]}}
    sweep = load_sweep({"command": "go {flags}", "search": search, **KEYS}).sweep
    assert KEY not in json.dumps([sweep.model_dump(mode="json"), sweep.draw()])
    assert sorted(point["api_key"] for point in sweep.secrets.fill(sweep.draw())) == [f"{KEY}1", f"{KEY}2"]


@pytest.mark.parametrize(
    "text",
    [
        "obs_key=pixels eos_token=</s> --pad-token x --sort-key name max_tokens=8 tokenizer=gpt2",
        "OBS_KEY=robot0_eye_in_hand camera_key=robot0_eye_in_hand pool_token=mean goal_token=<|a_goal|>",
        "--goal-token learned_embedding --num-token 100000000 --client-key me.pem image:v1.2.3@sha256:ab",
        "--token-file ./token --use-auth-token train.py --hf-token --seed 1 password=None",
        "docker run --user 1000:1000 --login https://host/in",
        "abfss://clips@store.example/walk ssh://git@host/repo http://host:5000/a@b",
        "HF_TOKEN={env:HF_TOKEN} db://ana:{env:PW}@host db://{env:LOGIN}@host https://host?token={env:T}",
    ],
)
def test_these_are_not_secrets(text):
    assert lift({"command": text, "params": {"note": text}})[0] == {"command": text, "params": {"note": text}}
    assert redact(text) == text


@pytest.mark.parametrize(
    "line", ['export API_KEY="@"', 'API_KEY = "@"', "api_key: @", '"password": "@",', 'env["HF_TOKEN"] = "@"']
)
def test_a_line_of_code_loses_only_its_secret(line):
    assert hide_secrets(line.replace("@", KEY)) == line.replace("@", "***")


def test_variables_are_filled_once_and_stored_as_written(tmp_path):
    (tmp_path / "sweep.yaml").write_text(
        "command: KEY={env:A} go {{env:A}} ${env:A} {flags}\nsteps: 8\nparams:\n  bare: {env:A}\n"
    )
    sweep = load_sweep(tmp_path / "sweep.yaml").sweep.with_variables({"A": "{seed} {env:A}"})
    assert sweep.params == {"bare": "{env:A}"}
    assert words(sweep) == ["KEY={seed} {env:A}", "go", "{env:A}", "${env:A}", "--bare={seed} {env:A}"]


@pytest.mark.parametrize("text", ["{env:UNSET}", "***", "db://***@host", "KEY=***", "x ***0123abcd"])
def test_a_stand_in_is_never_passed_on(text):
    with pytest.raises(InputError, match=r"has no value|is the mask"):
        Secrets().fill({"key": [text]})


@given(st.text("ab'\"\\/%:é", min_size=8, max_size=20))
def test_a_value_is_concealed_however_it_is_printed(middle):
    value = f"XQ{middle}ZJ"
    secrets = Secrets({"{env:V}": value})
    for printed in (value, repr(value), json.dumps(value), f"cut short: {value[:9]}"):
        concealed = secrets.conceal(printed)
        assert "{env:V}" in concealed and "XQ" not in concealed and "ZJ" not in concealed


def test_a_short_variable_does_not_garble_a_log():
    secrets = Secrets({"{env:N}": "4", "{env:PASSWORD}": "abc"})
    assert secrets.conceal("step 4 abcd abc") == "step 4 abcd {env:PASSWORD}"


@pytest.mark.parametrize(
    ("stored", "given", "same"),
    [
        ("K=***0123abcd go", "K=***4567abcd go", True),
        ("K=***0123abcd go", "K={env:K} go", True),
        ("K=***0123abcd go", "K=***4567abcd stop", False),
        ("db://***@host", "db://ana:{env:PW}@host", True),
        ("abfss://***@store", "abfss://clips@store", True),
        ("abfss://expert@store", "abfss://random@store", False),
    ],
)
def test_a_renewed_key_is_the_same_sweep(stored, given, same):
    assert only_secrets_differ(stored, given) == same
