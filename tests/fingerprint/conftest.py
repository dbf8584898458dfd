import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into a project folder, which is also the working directory."""
    base = tmp_path / "project"
    base.mkdir()
    monkeypatch.chdir(base)

    def write(files):
        for name, content in files.items():
            (base / name).parent.mkdir(parents=True, exist_ok=True)
            (base / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return base

    return write
