"""Resuming sweeps whose files would be read or drawn differently today."""

import pytest

import seedrace
from seedrace.config.sweep import Sweep
from seedrace.storage.folder import start_folder
from seedrace.storage.header import Header
from seedrace.storage.store import Store
from tests.support.sessions import InProcess

KEYS = {"name": "old", "trainer": "toys:Toy", "iterations": 2, "metric": "score", "mode": "max", "seeds": 1}


@pytest.mark.parametrize("sampler", ["sobol", "tpe"])
def test_a_sweep_that_was_stored_with_repeats_keeps_them(tmp_path, sampler):
    keys = KEYS | {"search": {"quality": {"choice": [1, 2]}}, "samples": 4, "sampler": sampler}
    configs = [{"quality": quality} for quality in (1, 2, 2, 1)]
    header = Header(id="0", created=0, sweep=Sweep(**keys), configs=configs, order=[3, 1, 0, 2], base=".")
    start_folder(Store(tmp_path), header)
    result = InProcess(tmp_path, **keys).run()
    assert result.state == "finished"
    assert [result.config(f"c0{index}").params for index in range(4)] == configs


def test_a_change_is_shown_as_the_file_would_have_to_write_it(tmp_path):
    InProcess(tmp_path, **KEYS, params={"note": "None"}).run()
    with pytest.raises(seedrace.InputError, match=r"params.note: was 'None', now other\n.*--from"):
        InProcess(tmp_path, **KEYS, params={"note": "other"})
