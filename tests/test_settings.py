import json
import math
import subprocess
import sys
from datetime import timedelta

import pytest

from bayou.settings import Settings, load_config, parse_duration, parse_half_life, parse_prior, parse_range
from bayou_core.errors import BadSetting
from bayou_core.priors import Beta, Dirichlet, Gamma, NormalInverseGamma
from bayou_core.spec import Spec

TOML = """
[model]
half_life = "2h"
inference = "map"
class_prior = 2
kinds = { message = "text", card.zip = "Categorical" }
priors = { new_device = "Beta(2, 9)" }

[events]
label = "outcome.fraud"
ignore = ["debug.*"]
ranges = { age = [0, 120], amount = "0:" }
labels_topic = "outcomes"
id = "id"
label_window = "7d"

[kafka]
security_protocol = "SSL"
"""
EXPECTED = Settings(
    Spec(
        {"message": "text", "card.zip": "categorical"},
        {"new_device": Beta(2, 9)},
        2,
        "map",
        timedelta(hours=2),
    ),
    label="outcome.fraud",
    id="id",
    ignore=["debug.*"],
    ranges={"age": (0, 120), "amount": (0, math.inf)},
    labels_topic="outcomes",
    label_window=timedelta(days=7),
)


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (tmp_path / "bayou.toml").write_text(text, encoding="utf-8-sig")
        return tmp_path / "bayou.toml"

    return write


def test_a_file_gives_settings_and_client_options(toml):
    assert load_config(toml(TOML)) == (EXPECTED, {"security_protocol": "SSL"})


def test_flags_replace_single_values_and_add_to_tables(toml):
    flags = {"label": "y", "time": None, "kinds": ["n=poisson"], "ignore": ["ts"], "ranges": ["age=18:"]}
    settings = load_config(toml(TOML), **flags).settings
    assert (settings.label, settings.ignore, settings.ranges["age"]) == (
        "y",
        ("debug.*", "ts"),
        (18, math.inf),
    )
    assert settings.spec.kinds == {**EXPECTED.spec.kinds, "n": "poisson"}


def test_a_flag_may_complete_the_file(toml):
    assert load_config(toml('[events]\nlabels_topic = "outcomes"'), id="id").settings.id == "id"


def test_settings_survive_json():
    again = Settings.from_plain(json.loads(json.dumps(EXPECTED.plain(), allow_nan=False)))
    assert again == EXPECTED
    assert again.fingerprint() == EXPECTED.fingerprint() != Settings().fingerprint()


def test_fingerprints_are_stable_since_snapshot_keys_hold_them():
    assert (Settings().fingerprint(), EXPECTED.fingerprint()) == ("4f53cda18c2baa0c", "46e80300b033d8dd")


def test_the_order_of_declarations_does_not_matter():
    one = Settings().updated(kinds=["a=text", "b=poisson"], ignore=["x", "y"])
    other = Settings().updated(kinds=["b=poisson", "a=text"], ignore=["y", "x", "x"])
    assert (one.fingerprint(), one.differences(other)) == (other.fingerprint(), [])


def test_differences_name_the_feature():
    assert Settings().updated(kinds=["a=text"]).differences(Settings()) == [
        "kind of 'a': 'text' against not set"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nhalflife = 3", "did you mean 'half_life'"),
        ('label = "y"', r"belongs under \[events\]"),
        ("[modle]", "did you mean 'model'"),
        ("model = 3", "must be a table"),
        ("[model", "not valid TOML"),
        ('[model]\nadaptive = "yes"', "true or false"),
        ("[model]\nkinds = 3", "must be a table"),
        ('[model]\nkinds = { a = "txet" }', "no kind is called"),
        ('[model]\npriors = { a = "beta(1)" }', "'a'.* is no prior"),
        ('[model]\npriors = { a = "beta(-1, 1)" }', "'a'"),
        ('[model]\nhalf_life = "2 fortnights"', "is no duration"),
        ("[events]\nlabel = 3", "must be a name"),
        ("[events]\nignore = [3]", "must be a name"),
        ("[events]\nlabel_window = 24", "is no duration"),
        ("[events]\nranges = { a = [2, 1] }", "holds no number"),
        ('[model]\nkinds.a = "text"\n[events]\nranges.a = "0:1"', "only numbers have a range"),
        ('[events]\nid = "label"', "both the label and the id"),
        ('[events]\nlabels_topic = "t"', "--id"),
    ],
)
def test_a_wrong_file_names_the_cause(toml, text, message):
    with pytest.raises(BadSetting, match=message):
        load_config(toml(text))


def test_a_missing_file_and_a_malformed_flag_are_wrong_calls(tmp_path):
    with pytest.raises(BadSetting, match="cannot read"):
        load_config(tmp_path / "none.toml")
    with pytest.raises(BadSetting, match="FIELD=VALUE"):
        load_config(kinds=["text"])


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_prior, "beta(beta=5, alpha=2)", Beta(2, 5)),
        (parse_prior, "normal_inverse_gamma(-1, 2, 3, 4)", NormalInverseGamma(-1, 2, 3, 4)),
        (parse_prior, "Gamma(2,0.5)", Gamma(2, 0.5)),
        (parse_prior, "dirichlet(0.5)", Dirichlet(0.5)),
        (parse_prior, "dirichlet(red=2, green=1)", Dirichlet({"red": 2, "green": 1})),
        (parse_range, "-5:1e3", (-5, 1000)),
        (parse_range, ":0", (-math.inf, 0)),
        (parse_duration, "1.5 Days", timedelta(hours=36)),
        (parse_duration, "250ms", timedelta(milliseconds=250)),
        (parse_half_life, "1000", 1000),
        (parse_half_life, "2h", timedelta(hours=2)),
    ],
)
def test_values_as_they_are_typed(parse, text, expected):
    assert parse(text) == expected


def test_settings_load_no_heavy_library():
    code = "import sys, bayou.settings; print(sorted({'numba', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
