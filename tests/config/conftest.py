import pytest

import seedrace


@pytest.fixture
def check(tmp_path):
    def check(text, *overrides):
        file = tmp_path / "sweep.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return seedrace.check(file, overrides=overrides)

    return check
