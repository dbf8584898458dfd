"""The key `learn_from`, and what a sweep keeps of the sources that it names."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator


class EarlierRuns(BaseModel):
    """One source, with those of `compare`'s options that say how to read it."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    path: str | None = Field(None, min_length=1)
    """A sweep's folder, a table, a folder of runs or an Optuna study. It may stand alone, as the source."""
    experiment: str | None = Field(None, min_length=1)
    """An MLflow experiment, or which study of an Optuna database."""
    uri: str | None = None
    """Where MLflow is."""
    metric: str | None = None
    """What to rank on. By default the source's own, or else this sweep's."""
    mode: Literal["max", "min"] | None = None
    """Whether a higher or a lower metric is better."""
    by: list[str] | None = None
    """The columns or params that tell its configs apart."""
    step: str | None = None
    """A table's step column."""
    across: str | None = None
    """The key that names the task."""
    sep: str | None = None
    """A table's separator."""
    decimal: str | None = None
    """A table's decimal mark."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return {"path": written}
        if not (written.get("path") or written.get("experiment")):
            raise ValueError(
                "give a 'path' or an MLflow 'experiment', as in {path: runs.csv, metric: return}."
            )
        return written | {"by": [written["by"]]} if isinstance(written.get("by"), str) else written

    @model_serializer
    def _as_written(self) -> Any:
        given = {key: value for key, value in self if value is not None}
        return self.path if given.keys() == {"path"} else given

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.path, self.experiment)))


def written_sources(written: Any) -> list[Any] | None:
    """One source needs no list around it."""
    if written is None or written == []:
        return None
    return written if isinstance(written, list) else [written]


class Prior(BaseModel):
    """What one source says of this sweep's candidates. The header stores it, so a resume needs no source."""

    source: str
    configs: int
    """How many of the source's had a score, or went out."""
    matched: list[str]
    unmatched: dict[str, str]
    """The other searched keys, each with the reason."""
    guess: list[float] = []
    """At each candidate's score, with a mean of 0. Empty if the source says nothing of them."""
    importance: dict[str, float] = {}
    """Of each matched key in the source, as a share of all its keys'."""
